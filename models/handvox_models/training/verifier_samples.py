"""The verifier's samples: the surroundings of every hand in a frame, and of what the detector takes for one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from torch import nn

from handvox.backends.base import Backend
from handvox.frames.pinhole import DepthImage
from handvox.modalities.depth_views import CROP_M, surroundings
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Truth
from handvox_models.networks.graphs import DETECTOR_GRAPHS
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.synthesis.capture import LEAST_FINDABLE_M2, capture
from handvox_models.training.crops import reused, shuffled
from handvox_models.training.decoys import false_proposals, place_without_hand
from handvox_models.training.samples import Feed, Sample

_FRAME_WIDTH, _UNIT_M = 340, 0.0005
_LEAST_LOGIT = -4.0  # of the detector's candidates that are learned from


@dataclass(frozen=True, eq=False)
class _Frame:
    depth: DepthImage
    hands: list[Truth]
    decoys_m: list[Floats]


def _rendered(rng: Generator, feed: Feed, detector: Backend) -> _Frame:
    scene = feed.scenes(rng, hands=rng.random() < 0.66)
    made = capture(rng, scene, zoom=min(_FRAME_WIDTH / scene.width, 1), edited=True)
    depth = DepthImage(np.rint(made.depth.values / _UNIT_M).astype(np.uint16), made.depth.pinhole, _UNIT_M)
    hands_m = [hand.joints_m for hand in made.hands]
    decoys_m = false_proposals(detector, depth, hands_m, _LEAST_LOGIT)[:2]
    if rng.random() < 0.15:
        decoys_m += place_without_hand(rng, depth, hands_m)
    if scene.focus_m is not None and not hands_m and rng.random() < 0.4:  # a lookalike, whatever the detector says
        decoys_m = [*decoys_m[:1], scene.focus_m]
    seen = [hand for index, hand in enumerate(made.hands) if made.seen_area_m2(index) > LEAST_FINDABLE_M2]
    return _Frame(depth, [Truth.of(hand, mesh=False) for hand in seen], decoys_m)


def _sample(rng: Generator, depth: DepthImage, centre_m: Floats, is_right: bool | None) -> Sample:
    """Off centre as a candidate is, a little larger or smaller, and perhaps mirrored or turned."""
    inputs = surroundings(depth, rng.normal(centre_m, rng.uniform(0.004, 0.017)), CROP_M * rng.normal(1, 0.04))
    mirrored, turns = rng.random() < 0.5, int(rng.integers(4)) if rng.random() < 0.25 else 0
    crop_m = np.rot90(inputs["crop_m"][:, ::-1] if mirrored else inputs["crop_m"], turns).copy()
    classes = np.array([is_right is not None, is_right is not None and is_right != mirrored], "f4")
    return inputs | {"crop_m": crop_m, "classes": classes}


def verifier_samples(rng: Generator, feed: Feed, detector: nn.Module) -> Iterator[Sample]:
    backend = TorchBackend(DETECTOR_GRAPHS, {"detector": detector})
    frames = reused(rng, lambda: _rendered(rng, feed, backend), 4, 6000)
    examples = shuffled(rng, feed.data) if feed.data else iter(())
    while True:
        if feed.draws_data(rng):
            example = next(examples)
            hands_m = [hand.joints_m for hand in example.hands]
            frame = _Frame(example.depth, example.hands, place_without_hand(rng, example.depth, hands_m))
        else:
            frame = next(frames)
        yield from (_sample(rng, frame.depth, hand.joints_m.mean(0), hand.is_right) for hand in frame.hands)
        yield from (_sample(rng, frame.depth, centre_m, None) for centre_m in frame.decoys_m)
