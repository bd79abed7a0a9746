"""Whole synthetic frames that training never draws."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from handvox.estimator import HandEstimator
from handvox.hand.layout import own_layout
from handvox.modalities.color_crop import square
from handvox_models.datasets.base import Dataset, Example, Truth
from handvox_models.datasets.pictures import Photo, PicturedHand, pictured
from handvox_models.evaluation.scores import evaluate
from handvox_models.synthesis.at_work import body_scene, work_scene
from handvox_models.synthesis.backgrounds import random_background
from handvox_models.synthesis.capture import LEAST_SEEN_M2, capture
from handvox_models.synthesis.mix import RIMMED_SHARE, mixed_scene
from handvox_models.synthesis.photos import hand_render, photograph, picture_beside
from handvox_models.synthesis.scenes import Scene, random_scene
from handvox_models.synthesis.sensors import random_sensor

_PHOTO_SIDE = 192
_TEST_SEED = (2**31, 1, 0, 0)  # with two more parts; training's seeds have four in all


def _at_work(rng: Generator) -> Scene:
    return replace((work_scene if rng.random() < 0.8 else body_scene)(rng), rimmed=rng.random() < RIMMED_SHARE)


# Each split's scenes, and its part of the seed.
SPLITS: dict[str, tuple[Callable[[Generator], Scene], int]] = {
    "air": (partial(random_scene, in_the_air=True), 1),
    "scenes": (random_scene, 0),
    "work": (_at_work, 100),
    "empty": (partial(mixed_scene, hands=False), 101),
}


def held_out(count: int, split: str = "air", *, with_color: bool = False) -> Dataset[Example]:
    """Every camera and view of the generator, with enough of the first hand in sight to train on, if there is one.

    Hands in the air come through all sensors but coarse stereo, which erases fingers. The others come through all.
    """
    make, seed = SPLITS[split]

    def read(index: int) -> Example:
        rng = np.random.default_rng([*_TEST_SEED, seed, index])
        while True:
            frame = capture(rng, scene := make(rng), sensor=random_sensor(rng) if split == "air" else None)
            if not frame.hands or frame.seen_area_m2(0) > LEAST_SEEN_M2:
                beside = picture_beside(rng, scene) if with_color else None
                return Example(f"{index:04}", frame.depth, [*map(Truth.of, frame.hands)], beside=beside)

    return Dataset("synthetic", split, own_layout(), count, read, own_convention=True)


def held_out_photos(count: int, seed: int = 0) -> Dataset[Photo]:
    """Pictures as a user might crop them: upright, with the hand across 45% to 85% of each."""

    def read(index: int) -> Photo:
        rng = np.random.default_rng([*_TEST_SEED, 2 + seed, index])
        made = hand_render(rng, random_background(rng))
        hand = pictured(made.hands[0], made.pinhole)
        low, high = hand.pixels.min(0), hand.pixels.max(0)
        cube = square(np.append((low + high) / 2, 0), max(*(high - low), 45) / rng.uniform(0.45, 0.85))
        pixels = (cube.from_camera(hand.joints)[:, :2] + 1) * _PHOTO_SIDE / 2 - 0.5
        picture = photograph(rng, made, random_background(rng), cube, _PHOTO_SIDE)
        return Photo(f"{index:04}", picture, [PicturedHand(hand.truth, pixels)])

    return Dataset("synthetic", "pictures", own_layout(), count, read, pictures=True)


def score(estimator: HandEstimator, count: int) -> dict[str, float]:
    """For a manifest: hands in the air, with no hint given. A model with another skeleton has none."""
    if not count or not estimator.config.layout.has_own_joints:
        return {"frames": 0}
    return evaluate(estimator, held_out_photos(count) if estimator.bundle.takes_pictures else held_out(count)).summary()
