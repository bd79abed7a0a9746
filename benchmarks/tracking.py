"""Jitter, lag and steadiness in world space, on a staged synthetic hand under sensor noise, at 30 frames a second."""

import numpy as np
from scipy.spatial.transform import Rotation

from handvox import Camera, Frame, HandEstimator, HandTracker
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import PINHOLE, SENSOR, gesture, seen_from, staged_scene

CENTRE_M = np.array([-0.1, 0.0, 0.46])
ESTIMATOR, CAMERA = HandEstimator(), Camera(**vars(PINHOLE))


def tracked_mm(scenes, smooth, poses=None):
    tracker, rng = HandTracker(ESTIMATOR, smooth=smooth), np.random.default_rng(7)
    depths = (capture(rng, scene, sensor=SENSOR).depth.values for scene in scenes)
    frames = (Frame(depth, index / 30, poses and poses[index]) for index, depth in enumerate(depths))
    return np.array([tracker.track(frame, CAMERA).hands[0].joints for frame in frames]) * 1000


def apart(a, b):
    return np.linalg.norm(a - b, axis=-1).mean(-1)


if __name__ == "__main__":
    for smooth in (False, True):
        runs = [tracked_mm([staged_scene(gesture(phase / 4), CENTRE_M)] * 90, smooth)[30:] for phase in range(4)]
        print(
            f"jitter of four still poses, smooth={smooth}:",
            *(f"{apart(run, run.mean(0)).mean():.2f}" for run in runs),
            "mm",
        )

    for speed in (0.025, 0.1, 0.5):
        scenes = [staged_scene(gesture(0), CENTRE_M + ((index - 10) * speed / 30, 0, 0)) for index in range(30)]
        behind_mm = (tracked_mm(scenes, False) - tracked_mm(scenes, True))[12:, :, 0].mean()
        print(f"lag at {speed} m/s: {behind_mm / speed:.1f} ms")

    poses, still = [], staged_scene(gesture(0), CENTRE_M)
    for degrees in [-25] * 20 + [-25 + min(step, 20 - step) * 100 / 30 for step in range(21)]:
        poses.append(np.eye(4))
        poses[-1][:3, :3] = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    joints = tracked_mm([seen_from(still, pose) for pose in poses], True, poses)
    print(f"worst drift while the camera turns at 100 degrees a second: {apart(joints[20:], joints[19]).max():.2f} mm")
