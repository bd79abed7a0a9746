import numpy as np
import pytest

from handvox import HandTracker, read_frames
from handvox.hand.collisions import nearest_places
from handvox.hand.model import PosedHand
from handvox.pipeline.fit import fit_to_joints
from handvox_models.synthesis.poses import random_angles
from support import mean_mm


def least_gap_mm(joints):
    """Between the centre lines of two fingers. The thumb's first bone lies in the palm."""
    fingers = joints[1:].reshape(5, 4, 3)
    lines = np.linspace(fingers[:, :3], fingers[:, 1:], 15).transpose(1, 2, 0, 3).reshape(5, -1, 3)
    lines = [lines[0, 15:], *lines[1:]]
    return 1000 * min(np.linalg.norm(a[:, None] - b, axis=-1).min() for i, a in enumerate(lines) for b in lines[:i])


@pytest.mark.parametrize("parallel", [False, True])
def test_the_nearest_places_of_two_segments_beat_a_fine_search(parallel):
    for points in np.random.default_rng(0).normal(0, 0.03, (200, 4, 3)):
        if parallel:
            points[3] = points[2] + 0.7 * (points[1] - points[0])
        s, t = nearest_places.py_func(points, 0, 1, 2, 3)
        ours = np.linalg.norm((1 - s) * points[0] + s * points[1] - (1 - t) * points[2] - t * points[3])
        searched = np.linalg.norm(np.linspace(*points[:2])[:, None] - np.linspace(*points[2:]), axis=-1).min()
        assert 0 <= s <= 1 and 0 <= t <= 1
        assert ours <= searched + 1e-9


def test_the_fit_parts_fingers_that_are_put_in_one_place_and_leaves_others_alone():
    rng = np.random.default_rng(0)
    for _ in range(30):
        joints_m = PosedHand(random_angles(rng)).joints_m
        assert mean_mm(fit_to_joints(joints_m, True).joints_m, joints_m) < 1.5
        first = 4 * rng.integers(1, 4) + 2
        joints_m[first : first + 3] = joints_m[first + 4 : first + 7] + rng.normal(0, 0.001, (3, 3))
        assert least_gap_mm(fit_to_joints(joints_m, True, error_m=0.004).joints_m) > 9


@pytest.mark.parametrize("smooth", [False, True])
def test_no_fingers_pass_through_each_other_in_a_real_clip(real_data, estimator, smooth):
    tracker = HandTracker(estimator, smooth=smooth)
    hands = [hand for frame in read_frames(real_data / "real/kinect2") for hand in tracker.track(frame).hands]
    assert len(hands) > 150
    assert min(least_gap_mm(hand.joints) for hand in hands) > 10
