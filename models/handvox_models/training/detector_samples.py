"""The detector's samples: whole frames, shrunken as serving shrinks them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from handvox.frames.pinhole import DepthImage
from handvox.hand.layout import Layout
from handvox.modalities.depth_views import VOTE_STRIDE, shrink
from handvox.numerics.arrays import Array, Floats
from handvox_models.datasets.base import Example
from handvox_models.synthesis.capture import LEAST_FINDABLE_M2
from handvox_models.synthesis.meshes import FIRST_HAND
from handvox_models.synthesis.scenes import Scene
from handvox_models.training.crops import reused, shuffled, small_frame
from handvox_models.training.samples import Feed, Sample

_SKIN_M = 0.028  # a reading this near a labelled bone is on that hand


def detector_samples(rng: Generator, feed: Feed) -> Iterator[Sample]:
    scenes = reused(rng, lambda: feed.scenes(rng, hands=rng.random() < 0.7), 3, 300)
    examples = shuffled(rng, feed.data) if feed.data else iter(())
    while True:
        if feed.draws_data(rng):
            yield _labelled(next(examples), feed.pipeline.layout)
        else:
            scene = next(scenes)
            yield _rendered(rng, _reframed(rng, scene.mirrored() if rng.random() < 0.5 else scene))


def _reframed(rng: Generator, scene: Scene) -> Scene:
    """The scene through another lens, so that each use of it is a new picture."""
    zoom, old = np.exp(rng.normal(0, 0.15)), scene.pinhole
    cx, cy = rng.normal((old.cx, old.cy), scene.height / 12).tolist()
    return replace(scene, pinhole=replace(old, fx=old.fx * zoom, fy=old.fy * zoom, cx=cx, cy=cy))


def _voters(depth: DepthImage) -> tuple[Sample, Floats]:
    """The network's inputs, and the point of each pixel that votes."""
    depth_m, pinhole = shrink(depth)
    z_m = depth_m[::VOTE_STRIDE, ::VOTE_STRIDE]
    pixels = np.indices(z_m.shape) * VOTE_STRIDE
    return {"depth_m": depth_m, "focal": np.array(pinhole.fx, "f4")}, pinhole.unproject(pixels[1], pixels[0], z_m)


def _rendered(rng: Generator, scene: Scene) -> Sample:
    frame = small_frame(rng, scene, edited=True)
    inputs, points_m = _voters(frame.depth)
    labels = shrink(replace(frame.depth, values=frame.labels.astype("f4")))[0][::VOTE_STRIDE, ::VOTE_STRIDE]
    hands = [
        (hand.joints_m, labels == FIRST_HAND + index, frame.seen_area_m2(index) > LEAST_FINDABLE_M2)
        for index, hand in enumerate(frame.hands)
    ]
    return inputs | _targets(points_m, hands)


def _labelled(example: Example, layout: Layout) -> Sample:
    inputs, points_m = _voters(example.depth)
    hands = []
    for hand in example.hands:
        bones_m = np.linspace(hand.joints_m, hand.joints_m[np.maximum(layout.joint_parents, 0)], 4).reshape(-1, 3)
        hands.append((hand.joints_m, np.linalg.norm(points_m[..., None, :] - bones_m, axis=-1).min(-1) < _SKIN_M, True))
    return inputs | _targets(points_m, hands)


def _targets(points_m: Floats, hands: Sequence[tuple[Floats, Array, bool]]) -> Sample:
    """Each hand is its joints, the pixels on it, and whether enough of it is seen to be found."""
    valid = points_m[..., 2] > 0
    targets, weights = np.zeros((4, *valid.shape), "f4"), valid.astype("f4")
    for joints_m, pixels, findable in hands:
        offsets_m = joints_m.mean(0) - points_m
        distances_m = np.linalg.norm(offsets_m, axis=-1)
        on_hand = pixels & valid & (distances_m < 0.14)
        weights[(distances_m < 0.13) & (targets[0] == 0)] *= 0.3  # a wrist, or a thing in the hand, is a near miss
        if findable and on_hand.any():
            targets[0, on_hand], targets[1:, on_hand] = 1, offsets_m[on_hand].T
            weights[on_hand] = min(40 / on_hand.sum(), 6)  # near and far hands count alike
        else:
            weights[on_hand] = 0
    return {"targets": targets, "weights": weights}
