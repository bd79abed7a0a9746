"""Render the demo's frame, clip and scenes into service/handvox/demo."""

import json
from dataclasses import replace

import numpy as np
from PIL import Image

from handvox.demo import CLIP, FRAME, SCENES
from handvox_models.synthesis.capture import LEAST_SEEN_M2, capture
from handvox_models.synthesis.clips import HEIGHT, PINHOLE, SENSOR, WIDTH, gesture, staged_scene
from handvox_models.synthesis.mix import mixed_scene

CLIP_FRAMES, SCENE_COUNT, LEAST_THINGS = 72, 8, 14


def save(frame, path):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.rint(frame.depth.values * 1000).astype(np.uint16)).save(path, optimize=True)
    (path.parent / "camera.json").write_text(json.dumps(vars(frame.depth.pinhole) | {"depth_unit": 0.001}) + "\n")


def cluttered(rng):
    """A frame of a scene with one hand, which is well in view."""
    while True:
        scene = replace(mixed_scene(rng), pinhole=PINHOLE, width=WIDTH, height=HEIGHT)
        is_in_view = (abs(PINHOLE.project(scene.hands[0].joints_m) / (WIDTH, HEIGHT) - 0.5) < 0.4).all()
        if len(scene.hands) == 1 and len(scene.meshes) >= LEAST_THINGS and is_in_view:
            frame = capture(rng, scene)
            if frame.seen_area_m2(0) > 2 * LEAST_SEEN_M2:
                return frame


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    save(capture(rng, staged_scene(gesture(0.04), np.array([-0.08, -0.01, 0.46]), 0.25), sensor=SENSOR), FRAME)
    for index in range(CLIP_FRAMES):
        turn = 2 * np.pi * index / CLIP_FRAMES
        centre_m = np.array([-0.09 + 0.04 * np.sin(turn), 0.015 * np.sin(2 * turn), 0.45 + 0.03 * np.cos(turn)])
        scene = staged_scene(gesture(index / CLIP_FRAMES), centre_m, 0.5 * np.sin(turn))
        save(
            capture(rng, scene, zoom=0.5, sensor=replace(SENSOR, farthest_m=0.7, white_m=0.0004)),
            CLIP / f"{index:02}.png",
        )
    (CLIP / "timestamps.txt").write_text("".join(f"{index / 30:.4f} {index:02}.png\n" for index in range(CLIP_FRAMES)))
    for index in range(SCENE_COUNT):
        save(cluttered(np.random.default_rng(index)), SCENES / f"{index}.png")
