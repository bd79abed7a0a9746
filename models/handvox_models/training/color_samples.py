"""The `color` model's samples, through the very crop that serving uses."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

from handvox.hand.cloud import PART_NAMES, even_samples, part_counts
from handvox.hand.layout import own_layout
from handvox.hand.skeleton import FREE_ANGLES, JOINT_COUNT
from handvox.modalities.color_crop import cropped, square
from handvox.numerics.arrays import Array, Floats
from handvox.pipeline.config import PipelineConfig
from handvox.voxels.cube import DOWN, Cube
from handvox_models.datasets.pictures import Photo, PicturedHand, pictured
from handvox_models.stages import aligned_cube
from handvox_models.synthesis.backgrounds import background_from, random_background, with_a_thing
from handvox_models.synthesis.cut_outs import hand_mask
from handvox_models.synthesis.pairs import with_mirror_image
from handvox_models.synthesis.photos import empty_render, hand_render, photograph, through_a_camera
from handvox_models.synthesis.shading import SIDE, VIEW_M
from handvox_models.training.crops import reused, shuffled
from handvox_models.training.samples import Feed, Sample

CLOUD_POINTS = 160  # in a loss; the decoder folds any number
_POOL = 2048
_PAIRED_SHARE, _THING_SHARE, _CUT_OUT_SHARE = 0.12, 0.05, 0.2
_GUESSED_DEPTH = 0.3  # how much a guess of depth, and the rotations that follow from it, count


def _first_square(rng: Generator, joints: Floats, rolled: bool) -> Cube:
    """As a user might crop a picture: the hand takes from 40% to all of it."""
    down, mirrored = rng.normal(size=3) if rolled else rng.normal(DOWN, 0.1), rng.random() < 0.5
    flat = square(joints.mean(0), 2, down, mirrored)
    inside = flat.from_camera(joints)[:, :2]
    extent = max(np.ptp(inside, axis=0).max(), 0.09 * own_layout().size(joints))
    size = extent * np.exp(rng.uniform(np.log(1.08), np.log(2.5)))
    middle = (inside.min(0) + inside.max(0)) / 2 + rng.normal(0, 0.2, 2) * (size - extent)
    return replace(flat, centre_m=flat.to_camera(np.append(middle, 0)), size_m=size)


def _aligned_square(rng: Generator, pipeline: PipelineConfig, joints: Floats, is_right: bool) -> Cube:
    """Placed as wrongly as a first look or the last frame would place it."""
    doubt = 1 if rng.random() < 0.8 else 2.2
    slack = own_layout().size(joints) * doubt
    cube = aligned_cube(pipeline, joints + rng.normal(0, 0.0045 * slack, (JOINT_COUNT, 3)) * (1, 1, 0), is_right)
    size = pipeline.pose.aligned_size_m * own_layout().size(joints) * np.exp(rng.normal(0, 0.08 * doubt))
    return replace(cube, centre_m=cube.centre_m + rng.normal(0, 0.006 * slack, 3) * (1, 1, 0), size_m=size)


def _cut_off(rng: Generator, picture: Array, cube: Cube, frame: Cube) -> Array:
    """Black outside `frame`, as past the edge of a picture that the user has cropped."""
    edge = np.linspace(-1, 1, len(picture), dtype=np.float32)
    origin, across, along = frame.from_camera(cube.to_camera(np.eye(4, 3, -1)[:3]))[:, :2].astype(np.float32)
    reach = np.maximum(
        *(abs(o + (a - o) * edge + (b - o) * edge[:, None]) for o, a, b in zip(origin, across, along, strict=True))
    )
    return np.asarray(picture * (reach < rng.uniform(1, 1.1))[..., None])


def _before(rng: Generator, crop: Floats, joints: Floats, background: Array) -> Floats:
    """A crop (3, side, side) with another background behind its hand, whose `joints` are in its pixels."""
    side = crop.shape[1]
    mask = np.asarray(hand_mask(rng, (side, side), joints), np.float32) / 255
    behind = cropped(background, square(np.array([*background.shape[:2], 0]) / 2, len(background) * 0.95), side)
    return behind + mask * (crop - behind)


def _cloud(rng: Generator, hand: PicturedHand) -> Floats:
    """CLOUD_POINTS of the hand in metres, in order of part."""
    points_m, parts = hand.cloud(_POOL)
    chosen = []
    for part, count in zip(range(len(PART_NAMES)), part_counts(own_layout(), CLOUD_POINTS), strict=True):
        own = np.flatnonzero(parts == part) if (parts == part).any() else np.arange(len(parts))
        chosen.append(own[(rng.integers(len(own)) + np.arange(count)) % len(own)])
    return points_m[np.concatenate(chosen)]


def _labels(rng: Generator, cube: Cube, hand: PicturedHand | None, with_cloud: bool, depth_weight: float) -> Sample:
    shapes = {
        "joints": (JOINT_COUNT, 3),
        "palm": (2, 3),
        "angles": (int(FREE_ANGLES.sum()),),
        "cloud": (CLOUD_POINTS, 3),
    }
    labels: dict[str, Any] = {name: np.zeros(shape) for name, shape in shapes.items()}
    labels |= {"half_cube_m": 0, "classes": [0, 0], "known": [1, depth_weight], "depth_weight": depth_weight}
    if hand:
        labels["joints"], labels["palm"] = cube.from_camera(hand.joints), hand.model.palm_axes.T[1:] @ cube.axes
        labels["angles"], labels["classes"] = hand.model.angles[FREE_ANGLES], [1, hand.is_right != cube.mirrored]
        labels["half_cube_m"] = cube.size_m / 2 / own_layout().size(hand.joints)
        if with_cloud:
            labels["cloud"] = cube.from_camera(hand.to_picture(_cloud(rng, hand)))
    return {name: np.array(value, "f4") for name, value in labels.items()}


def _template(rng: Generator) -> Floats:
    pool, counts = even_samples(own_layout(), _POOL), part_counts(own_layout(), CLOUD_POINTS)
    firsts = np.searchsorted(pool.parts, range(len(counts))) + rng.integers(part_counts(own_layout(), _POOL) - counts)
    chosen = np.concatenate([np.arange(first, first + count) for first, count in zip(firsts, counts, strict=True)])
    return replace(pool, corners=pool.corners[chosen], shares=pool.shares[chosen]).on(own_layout().vertices_m)


def color_samples(rng: Generator, feed: Feed) -> Iterator[Sample]:
    pipeline, side = feed.pipeline, feed.pipeline.pose.crop_px
    places: deque[Array] = deque(maxlen=200)  # the data's latest pictures with no hand
    backgrounds = reused(rng, lambda: random_background(rng, places), 10, 600)
    renders = reused(rng, lambda: hand_render(rng, next(backgrounds), feed.scenes), 6, 2000)
    empties = reused(rng, lambda: empty_render(rng, next(backgrounds), feed.scenes), 6, 400)
    photos: Iterator[Photo] = shuffled(rng, feed.data) if feed.data else iter(())
    templates = [_template(rng) for _ in range(64)]
    while True:
        aligned, photo, made = rng.random() < 0.55 or not feed.first_looks, None, None
        if feed.first_looks and rng.random() < _THING_SHARE:
            photo, hand = Photo("", with_a_thing(rng, next(backgrounds), next(backgrounds)), []), None
            middle = np.array([*photo.pixels.shape[:2], 0]) / 2
        elif feed.draws_data(rng):
            photo = next(photos)
            hand = photo.hands[rng.integers(len(photo.hands))] if photo.hands else None
            middle = np.array([*photo.pixels.shape[1::-1], 0]) / 2
            if not hand:
                places.append(background_from(rng, photo.pixels))
        else:
            made = next(renders if rng.random() < 0.9 or not feed.first_looks else empties)
            hand = pictured(made.hands[0], made.pinhole) if made.hands else None
            middle = np.array([SIDE, SIDE, 0]) / 2
        if hand:
            frame = _first_square(rng, hand.joints, rolled=pipeline.pose.upright and rng.random() < 0.4)
            right_side = rng.random() > pipeline.pose.wrong_side_share or not feed.first_looks
            cube = _aligned_square(rng, pipeline, hand.joints, hand.is_right == right_side) if aligned else frame
        else:
            frame = square(middle, middle.max() * 2 * rng.uniform(0.2, VIEW_M) / VIEW_M, rng.normal(DOWN, 0.4))
            cube = (
                square(rng.normal(middle, 15), frame.size_m * rng.uniform(0.4, 1.2), rng.normal(size=3))
                if aligned
                else frame
            )
        if photo:
            crop = cropped(photo.pixels, cube, side)
            if hand and rng.random() < _CUT_OUT_SHARE:
                crop = _before(rng, crop, (cube.from_camera(hand.joints) + 1) * side / 2, next(backgrounds))
            picture = through_a_camera(rng, crop * np.float32(np.exp(rng.normal(0, 0.2))))
        else:
            assert made
            picture = photograph(rng, made, next(backgrounds), cube, side)
        if hand and rng.random() < _PAIRED_SHARE:
            joints = (cube.from_camera(hand.joints) + 1) * side / 2
            picture = np.asarray(with_mirror_image(rng, Image.fromarray(picture), joints)[0])
        if aligned and rng.random() < 0.6:
            picture = _cut_off(rng, picture, cube, frame)
        elif rng.random() < 0.3:  # the picture is not square, or the hand is at its edge
            centre = rng.normal(cube.centre_m, cube.size_m / rng.choice([9, 5]))
            picture = _cut_off(rng, picture, cube, replace(cube, centre_m=centre))
        inputs = {
            "picture": np.array(picture),
            "aligned": np.array(aligned, "f4"),
            "template": templates[rng.integers(64)],
        }
        guessed = photo is not None and feed.model_labelled
        yield inputs | _labels(rng, cube, hand, aligned and not guessed, _GUESSED_DEPTH if guessed else 1)
