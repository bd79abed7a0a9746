"""Labelled colour pictures: a render over a background, through a camera's exposure, blur and noise."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from handvox.frames.camera import ColorCamera
from handvox.frames.color_view import ColorView
from handvox.modalities.color_crop import cropped, square
from handvox.numerics.arrays import Array, Floats
from handvox.voxels.cube import Cube
from handvox_models.synthesis.backgrounds import SIDE as BACKGROUND_SIDE
from handvox_models.synthesis.backgrounds import random_background
from handvox_models.synthesis.capture import LEAST_SEEN_M2
from handvox_models.synthesis.clips import gesture, staged_scene
from handvox_models.synthesis.scenes import Scene, random_scene
from handvox_models.synthesis.shading import SIDE, Render, render

_NOISE_SIDE, _STAGED_SEED = 384, 3
_plain = partial(random_scene, holding=0.3)


def hand_render(rng: Generator, texture: Array, scenes: Callable[..., Scene] = _plain) -> Render:
    """Around a hand that can be seen."""
    while True:
        scene = scenes(rng)
        centre_m = scene.hands[0].joints_m.mean(0)
        if centre_m[2] > 0.28 and (made := render(rng, scene, centre_m, texture)).seen_m2 > LEAST_SEEN_M2:
            return made


def empty_render(rng: Generator, texture: Array, scenes: Callable[..., Scene] = _plain) -> Render:
    """Around a thing, a head or an elbow."""
    scene = scenes(rng, hands=False)
    mesh = scene.meshes[rng.integers(min(len(scene.meshes), 8))]
    centre_m = rng.normal(mesh.vertices_m[rng.integers(len(mesh.vertices_m))], 0.03)
    return render(rng, scene, centre_m if 0.3 < centre_m[2] < 2 else np.array([0, 0, 0.7]), texture)


def _exposed(rng: Generator, near: Floats, behind: Floats, share: Floats) -> Floats:
    """sRGB. A camera exposes for the whole view, so a hand before a dark cloth burns out, and one in shade is dim."""
    way, light = rng.random(), near * near * 2
    gain = np.exp(rng.normal(0.1, 0.4)) / max(float(light[:, ::8, ::8].max()), 0.15) ** 0.5
    gain_behind = np.exp(rng.normal(0, 0.35))
    if way < 0.13:
        gain, gain_behind = gain * np.exp(rng.uniform(1, 3.3)), gain_behind * rng.uniform(0.1, 0.8)
    elif way < 0.28:
        gain, gain_behind = gain * rng.uniform(0.1, 0.5), gain_behind * rng.uniform(0.03, 0.5)
    picture: Floats = np.sqrt(light * np.float32(gain) + np.square(behind * share) * np.float32(gain_behind))
    return picture


@cache
def _noise() -> Floats:
    return np.random.default_rng(0).standard_normal((3, _NOISE_SIDE, _NOISE_SIDE), np.float32)


def through_a_camera(rng: Generator, picture: Floats) -> Array:
    """sRGB (3, side, side) to bytes (side, side, 3): white balance, tone, noise, blur and compression."""
    side, (top, left) = picture.shape[1], rng.integers(_NOISE_SIDE - picture.shape[1], size=2)
    picture = picture * np.exp(rng.normal(0, 0.06, (3, 1, 1))).astype(np.float32)
    grey = picture.mean(0)
    picture = grey + (picture - grey) * np.float32(0 if rng.random() < 0.04 else rng.normal(1, 0.22))
    picture += _noise()[:, top : top + side, left : left + side] * np.float32(rng.random() ** 3 * 0.05)
    toned = picture.clip(1e-6, 1) ** np.float32(np.exp(rng.normal(0, 0.2))) * 255
    image = Image.merge("RGB", [Image.fromarray(channel) for channel in toned.astype(np.uint8)])
    way = rng.random()
    if way < 0.2:  # motion
        image = image.filter(ImageFilter.BoxBlur(tuple(rng.permutation([rng.uniform(0.5, 3.5) * side / 128, 0.4]))))
    elif way < 0.28:  # a small hand, enlarged
        few = round(side / rng.uniform(2, 4.5))
        image = image.resize((few, few), Image.Resampling.BILINEAR).resize(image.size, Image.Resampling.BILINEAR)
    elif way < 0.8:
        image = image.filter(ImageFilter.BoxBlur(rng.uniform(0.1, 1) * side / 128))
    if rng.random() < 0.3:
        image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(25, 90)))
        image = Image.open(file).convert("RGB")
    return np.asarray(image)


def photograph(rng: Generator, made: Render, background: Array, cube: Cube, side: int) -> Array:
    """The square `cube` of a render's picture space, as bytes (side, side, 3)."""
    layers, edge = (
        cropped(made.layers, cube, side),
        np.linspace(-1, 1, side, dtype=np.float32) * np.float32(cube.size_m / 2),
    )
    x, y = (abs(cube.axes[i, 0] * edge + cube.axes[i, 1] * edge[:, None] + cube.centre_m[i] - SIDE / 2) for i in (0, 1))
    size, centre = BACKGROUND_SIDE * rng.uniform(0.45, 0.7), np.array([BACKGROUND_SIDE / 2] * 2 + [0])
    behind = cropped(background, square(centre, size, rng.normal(size=3), rng.random() < 0.5), side)
    share = np.where(np.maximum(x, y) > SIDE / 2 - 2, np.float32(1), layers[3])
    return through_a_camera(rng, _exposed(rng, layers[:3], behind, share))


def picture_beside(rng: Generator, scene: Scene) -> ColorView:
    """Through a colour camera that is where the depth camera is, and is turned to the first hand or the main thing."""
    centre_m = scene.hands[0].joints_m.mean(0) if scene.hands else scene.focus_m
    centre_m = np.array([0, 0, 0.7]) if centre_m is None else centre_m
    made, turn = render(rng, scene, centre_m, random_background(rng)), np.eye(4)
    turn[:3, :3] = Cube.facing(centre_m, 1).axes.T
    return ColorView(
        whole_photograph(rng, made, random_background(rng)), ColorCamera(*made.pinhole.values, SIDE, SIDE, turn)
    )


def whole_photograph(rng: Generator, made: Render, background: Array) -> Array:
    return photograph(rng, made, background, square(np.array([SIDE - 1, SIDE - 1, 0]) / 2, SIDE), SIDE)


def staged_photo(phase: float = 0.3, side: int = 192, sway: float = -0.2) -> Array:
    """A plain, well-lit picture of a right hand in one of the staged gestures."""
    centre_m, grey = np.array([-0.1, 0, 0.46]), np.full((8, 8, 3), 170, np.uint8)
    scene = staged_scene(gesture(phase), centre_m, sway)
    made = render(np.random.default_rng(_STAGED_SEED), replace(scene, meshes=scene.meshes[:2]), centre_m, grey)
    layers = cropped(made.layers, square(np.array([SIDE / 2, SIDE / 2, 0]), SIDE * 0.6), side)
    picture = np.sqrt(2.4 * np.square(layers[:3]) + np.square(layers[3] * np.array([0.55, 0.62, 0.7])[:, None, None]))
    return np.ascontiguousarray((picture.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0))
