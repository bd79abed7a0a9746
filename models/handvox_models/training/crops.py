"""What samples are cut from: hands, and things that are no hand, rendered or read from a data set."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from handvox.arrays import Floats
from handvox.backends.base import Backend
from handvox.errors import BadDataError
from handvox.frames.pinhole import DepthImage
from handvox.pipeline.locate import locate
from handvox.pipeline.shrink import shrink, shrunken_pinhole
from handvox.pipeline.steps import run
from handvox_models.datasets.base import Dataset, Example, Truth
from handvox_models.synthesis.capture import LEAST_SEEN_M2, Capture, capture
from handvox_models.synthesis.scenes import Scene, random_scene

_Item = TypeVar("_Item")
Hands = Iterator[tuple[DepthImage, Truth]]
Decoys = Iterator[tuple[DepthImage, Floats]]  # with a centre that is no hand's

_CROP_RADIUS_M = 0.19
_MOST_PIXELS_PER_M = 460  # finer than any voxel
_NOT_A_HAND_M = 0.11  # a cube whose centre is this far from every hand's holds none
_MOST_TRIES = 1000


def reused(rng: Generator, make: Callable[[], _Item], uses: int, pool_size: int = 4000) -> Iterator[_Item]:
    """Draw each item about `uses` times, far apart: a render costs more than a new view of it."""
    pool: list[_Item] = []
    while len(pool) < pool_size:
        pool.append(make())
        yield pool[-1]
    while True:
        pool[rng.integers(pool_size)] = make()
        for _ in range(uses):
            yield pool[rng.integers(pool_size)]


def _crop(rng: Generator, scene: Scene, centre_m: Floats) -> Capture:
    zoom = min(1.0, _MOST_PIXELS_PER_M * centre_m[2] / scene.pinhole.fx)
    return capture(rng, scene, zoom=zoom, around=(centre_m, _CROP_RADIUS_M), edited=True)


def hand_crop(rng: Generator) -> Capture:
    """The surroundings of a hand that can be seen."""
    while True:
        scene = random_scene(rng)
        crop = _crop(rng, scene, scene.hands[0].joints_m.mean(0))
        if crop.seen_area_m2(0) > LEAST_SEEN_M2:
            return crop


def rendered_hands(rng: Generator, uses: int, *, mesh: bool) -> Hands:
    return ((crop.depth, Truth.of(crop.hands[0], mesh=mesh)) for crop in reused(rng, lambda: hand_crop(rng), uses))


def small_frame(rng: Generator, scene: Scene, *, edited: bool = False) -> Capture:
    zoom = shrunken_pinhole(scene.pinhole, scene.width, scene.height).fx / scene.pinhole.fx
    return capture(rng, scene, zoom=zoom, edited=edited)


def _decoy_centre(rng: Generator, depth: DepthImage, hands_m: list[Floats], detector: Backend | None) -> Floats | None:
    """One of the detector's own mistakes or, without it, any place near a reading, as when a tracked hand has gone."""
    if detector:
        candidates = run(detector, locate(depth, None if hands_m else np.array([[0, 0], [1e4, 1e4]])))
        centres_m = [each.centre_m for each in candidates if each.logit > rng.uniform(-6, 0)]
    else:
        z_m, pinhole = shrink(depth)
        rows, columns = np.nonzero((z_m > 0) & (z_m < 1.5))
        points_m = pinhole.unproject(columns, rows, z_m[rows, columns])
        centres_m = list(rng.normal(rng.choice(points_m, 1), 0.03)) if len(rows) else []
    for centre_m in centres_m:
        if centre_m[2] > 0.1 and all(np.linalg.norm(hand.mean(0) - centre_m) > _NOT_A_HAND_M for hand in hands_m):
            return centre_m
    return None


def rendered_decoys(rng: Generator, detector: Backend) -> Decoys:
    def make() -> tuple[DepthImage, Floats]:
        mined = rng.random() < 0.8
        while True:
            scene = random_scene(rng, hands=rng.random() < (0.25 if mined else 0.7))
            hands_m = [hand.joints_m for hand in scene.hands]
            centre_m = _decoy_centre(rng, small_frame(rng, scene).depth, hands_m, detector if mined else None)
            if centre_m is not None:
                return _crop(rng, scene, centre_m).depth, centre_m

    return reused(rng, make, 6, 700)


def shuffled(rng: Generator, data: Dataset[_Item]) -> Iterator[_Item]:
    return (data.read(int(index)) for _ in count() for index in rng.permutation(data.count))


def labelled_hands(rng: Generator, data: Dataset[Example], *, mesh: bool) -> Hands:
    without = 0
    for example in shuffled(rng, data):
        hands = [hand for hand in example.hands if not mesh or hand.vertices_m is not None]
        without = 0 if hands else without + 1
        if without > _MOST_TRIES:
            raise BadDataError(f"hardly any frame of the data set has a hand{' with vertices' * mesh}")
        yield from ((example.depth, hand) for hand in hands)


def labelled_decoys(rng: Generator, data: Dataset[Example], otherwise: Decoys) -> Decoys:
    """The set's own backgrounds, or a network would take all that is real for a hand."""
    for example in shuffled(rng, data):
        centre_m = _decoy_centre(rng, example.depth, [hand.joints_m for hand in example.hands], None)
        yield next(otherwise) if centre_m is None else (example.depth, centre_m)
