"""Synthetic frames and pictures at a size of the benchmark's choice."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from handvox.frames.pinhole import Pinhole
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import SENSOR, gesture, seen_from, staged_scene
from handvox_models.synthesis.photos import picture_beside, staged_photo


def scene_of(width, height, hands=1, camera_to_world=None):
    scene = staged_scene(
        gesture(0.3), np.array([-0.12, 0.02, 0.55]), -0.3, np.array([0.16, 0, 0.5]) if hands > 1 else None
    )
    scene = scene if camera_to_world is None else seen_from(scene, camera_to_world)
    return replace(scene, pinhole=Pinhole(height, height, width / 2, height / 2), width=width, height=height)


def aligned_picture(width, height):
    """The picture that goes with `depth_frame`."""
    scene, (rows, columns) = scene_of(width, height), np.indices((height, width)).reshape(2, -1)
    view = picture_beside(np.random.default_rng(1), scene)
    x, y = view.project(scene.pinhole.unproject(columns, rows, np.ones(len(rows)))).clip(0, len(view.pixels) - 1).T
    return view.pixels[np.rint(y).astype(int), np.rint(x).astype(int)].reshape(height, width, 3)


def depth_frame(width, height, hands=1, camera_to_world=None):
    """Millimetres, and their intrinsics."""
    depth = capture(np.random.default_rng(0), scene_of(width, height, hands, camera_to_world), sensor=SENSOR).depth
    return np.rint(depth.values * 1000).astype(np.uint16), vars(depth.pinhole)


def picture(width, height):
    """A hand that fills most of the height, with a camera's noise, which is what makes a file slow to decode."""
    hand = np.asarray(Image.fromarray(staged_photo(side=256)).resize((height, height)))
    wide = np.pad(hand, ((0, 0), ((width - height) // 2,) * 2, (0, 0)), "edge")
    return (wide + np.random.default_rng(0).integers(-4, 5, wide.shape, np.int16)).clip(0, 255).astype(np.uint8)


def encoded(array, kind):
    Image.fromarray(array).save(file := io.BytesIO(), kind, **({"quality": 90} if kind == "JPEG" else {}))
    return file.getvalue()
