"""Negatives: places with no hand, as serving's own search and tracker come upon them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from handvox.backends.base import Backend
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.modalities.depth_detector import find_centres
from handvox.modalities.depth_views import shrink
from handvox.numerics.arrays import Floats
from handvox.pipeline.batch import Job
from handvox.pipeline.config import PipelineConfig
from handvox.voxels.cube import Cube
from handvox_models.datasets.base import Dataset, Example
from handvox_models.stages import aligned_cube, batch_of, find_hand_at, read_hand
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


def false_proposals(detector: Backend, depth: DepthImage, hands_m: list[Floats], min_logit: float) -> list[Floats]:
    """The centres of the detector's mistakes, best first. `hands_m` are the joints of the hands that are there."""
    (centres,) = find_centres(detector, [Job(View.of_depth(depth))], min_logit)
    return [centre_m for centre_m, _ in centres if _is_clear(centre_m, hands_m)]


def place_without_hand(rng: Generator, depth: DepthImage, hands_m: list[Floats]) -> list[Floats]:
    """At most one point near a reading, such as where a tracked hand has gone."""
    z_m, pinhole = shrink(depth)
    rows, columns = np.nonzero((z_m > 0) & (z_m < 1.5))
    points_m = pinhole.unproject(columns, rows, z_m[rows, columns])
    centres_m = list(rng.normal(rng.choice(points_m, 1), 0.03)) if len(rows) else []
    return [centre_m for centre_m in centres_m if _is_clear(centre_m, hands_m)]


def _imagine(backend: Backend, pipeline: PipelineConfig, decoy: Decoy, frames: int) -> Cube:
    """Find a hand at a place whatever is there, and follow it for some frames."""
    job = Job(View.of_depth(decoy.depth), insist=True)
    batch = batch_of(pipeline.changed(accept={"verifier_weight": 0}), backend, job)
    poses = find_hand_at(batch, decoy.centre_m)
    for _ in range(frames):
        poses = read_hand(batch, poses.joints_m[0], poses.is_right[0])
    return aligned_cube(pipeline, poses.joints_m[0], poses.is_right[0])


def rendered_decoys(
    rng: Generator, scenes: Scenes, backend: Backend, pipeline: PipelineConfig | None
) -> Iterator[Decoy]:
    """Mostly the detector's mistakes. With a `pipeline`, the backend also has its pose network, which follows them."""

    def make() -> Decoy:
        mined = rng.random() < 0.85
        while True:
            scene = scenes(rng, hands=rng.random() < (0.25 if mined else 0.7))
            hands_m, sensor = [hand.joints_m for hand in scene.hands], sensor_for(rng, scene)
            small = small_frame(rng, scene, sensor=sensor).depth
            if mined:
                centres_m = false_proposals(backend, small, hands_m, rng.uniform(-5, 0))
            else:
                centres_m = place_without_hand(rng, small, hands_m)
            if centres_m:
                break
        decoy = Decoy(crop_around(rng, scene, centres_m[0], sensor).depth, centres_m[0])
        if pipeline is None or rng.random() < 0.35:
            return decoy
        cube = _imagine(backend, pipeline, decoy, int(rng.integers(2)))
        return replace(decoy, imagined=cube) if _is_clear(cube.centre_m, hands_m) else decoy

    return reused(rng, make, 10, 1000)


def labelled_decoys(rng: Generator, data: Dataset[Example], otherwise: Iterator[Decoy]) -> Iterator[Decoy]:
    """The set's own backgrounds, or a network would take all that is real for a hand."""
    for example in shuffled(rng, data):
        centres_m = place_without_hand(rng, example.depth, [hand.joints_m for hand in example.hands])
        yield Decoy(example.depth, centres_m[0]) if centres_m else next(otherwise)
