"""Render the demo frame and the demo clip into service/handvox/demo."""

import json
from dataclasses import replace

import numpy as np
from PIL import Image

from handvox.demo import CLIP, FRAME
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import SENSOR, gesture, staged_scene

CLIP_FRAMES = 72


def save(frame, path):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.rint(frame.depth.values * 1000).astype(np.uint16)).save(path, optimize=True)
    (path.parent / "camera.json").write_text(json.dumps(vars(frame.depth.pinhole) | {"depth_unit": 0.001}) + "\n")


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
