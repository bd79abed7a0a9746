"""Negatives: places with no hand, as serving's own search and tracker come upon them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from handvox.arrays import Floats
from handvox.backends.base import Backend
from handvox.frames.pinhole import DepthImage
from handvox.pipeline.locate import Candidate, locate
from handvox.pipeline.method import Method
from handvox.pipeline.search import examine, look_at
from handvox.pipeline.shrink import shrink
from handvox.pipeline.steps import Steps, run
from handvox.voxels.cube import Cube
from handvox_models.datasets.base import Dataset, Example
from handvox_models.synthesis.capture import sensor_for
from handvox_models.training.crops import Scenes, crop_around, reused, shuffled, small_frame

_NOT_A_HAND_M = 0.11  # a cube whose centre is this far from every hand's holds none


@dataclass(frozen=True, eq=False)
class Decoy:
    depth: DepthImage
    centre_m: Floats
    imagined: Cube | None = None  # the aligned cube that a tracker would place on the hand that it imagines there


def _is_clear(centre_m: Floats, hands_m: list[Floats]) -> bool:
    return centre_m[2] > 0.1 and all(np.linalg.norm(hand.mean(0) - centre_m) > _NOT_A_HAND_M for hand in hands_m)


def false_candidates(
    detector: Backend, depth: DepthImage, hands_m: list[Floats], least_logit: float
) -> list[Candidate]:
    """The detector's mistakes, best first. `hands_m` are the joints of the hands that are there."""
    return [each for each in run(detector, locate(depth, None, least_logit)) if _is_clear(each.centre_m, hands_m)]


def place_without_hand(rng: Generator, depth: DepthImage, hands_m: list[Floats]) -> list[Floats]:
    """At most one point near a reading, such as where a tracked hand has gone."""
    z_m, pinhole = shrink(depth)
    rows, columns = np.nonzero((z_m > 0) & (z_m < 1.5))
    points_m = pinhole.unproject(columns, rows, z_m[rows, columns])
    centres_m = list(rng.normal(rng.choice(points_m, 1), 0.03)) if len(rows) else []
    return [centre_m for centre_m in centres_m if _is_clear(centre_m, hands_m)]


def _imagine(depth: DepthImage, method: Method, centre_m: Floats, frames: int) -> Steps[Cube]:
    """Find a hand at a place whatever is there, and follow it for some frames."""
    seen = yield from examine(depth, replace(method, verifier_weight=0), Candidate(centre_m, 0), None, insist=True)
    assert seen is not None
    for _ in range(frames):
        seen = yield from look_at(depth, method, seen.pose.joints_m, seen.is_right)
    return method.aligned_cube(seen.pose.joints_m, seen.is_right)


def rendered_decoys(rng: Generator, scenes: Scenes, backend: Backend, method: Method | None) -> Iterator[Decoy]:
    """Mostly the detector's mistakes. With a `method`, the backend also has its pose network, which follows them."""

    def make() -> Decoy:
        mined = rng.random() < 0.85
        while True:
            scene = scenes(rng, hands=rng.random() < (0.25 if mined else 0.7))
            hands_m, sensor = [hand.joints_m for hand in scene.hands], sensor_for(rng, scene)
            small = small_frame(rng, scene, sensor=sensor).depth
            if mined:
                centres_m = [each.centre_m for each in false_candidates(backend, small, hands_m, rng.uniform(-5, 0))]
            else:
                centres_m = place_without_hand(rng, small, hands_m)
            if centres_m:
                break
        decoy = Decoy(crop_around(rng, scene, centres_m[0], sensor).depth, centres_m[0])
        if method is None or rng.random() < 0.35:
            return decoy
        cube = run(backend, _imagine(decoy.depth, method, decoy.centre_m, int(rng.integers(2))))
        return replace(decoy, imagined=cube) if _is_clear(cube.centre_m, hands_m) else decoy

    return reused(rng, make, 10, 1000)


def labelled_decoys(rng: Generator, data: Dataset[Example], otherwise: Iterator[Decoy]) -> Iterator[Decoy]:
    """The set's own backgrounds, or a network would take all that is real for a hand."""
    for example in shuffled(rng, data):
        centres_m = place_without_hand(rng, example.depth, [hand.joints_m for hand in example.hands])
        yield Decoy(example.depth, centres_m[0]) if centres_m else next(otherwise)
