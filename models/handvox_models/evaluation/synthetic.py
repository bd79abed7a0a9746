"""A model's error after each stage, on whole synthetic frames that training never draws."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from handvox.arrays import Floats
from handvox.estimator import HandEstimator
from handvox.hand.skeleton import JOINT_POINTS
from handvox.pipeline.outputs import place_hand
from handvox.pipeline.search import find_hands
from handvox.pipeline.shape import estimate_shape
from handvox.pipeline.steps import Steps, run
from handvox.voxels.occupancy import hand_occupancy
from handvox_models.synthesis.capture import LEAST_SEEN_M2, Capture, capture
from handvox_models.synthesis.scenes import random_scene

_TEST_SEED = (2**31, 1)  # training's seeds have four parts
_FOUND_M = 0.08


def held_out_frames(count: int, *, in_the_air: bool = True) -> Iterator[Capture]:
    """Every camera, sensor and view of the generator, with enough of the first hand in sight to train on."""
    rng = np.random.default_rng([*_TEST_SEED, in_the_air])
    while count:
        frame = capture(rng, random_scene(rng, in_the_air=in_the_air))
        if frame.seen_area_m2(0) > LEAST_SEEN_M2:
            count -= 1
            yield frame


def _mean_mm(a: Floats, b: Floats) -> float:
    return float(np.linalg.norm(a - b, axis=1).mean() * 1000)


def _measure(estimator: HandEstimator, frame: Capture) -> Steps[dict[str, float]]:
    truth = frame.hands[0]
    sightings = yield from find_hands(frame.depth, estimator.method, None, None)
    apart = np.array([[np.linalg.norm(s.pose.centre_m - h.joints_m.mean(0)) for h in frame.hands] for s in sightings])
    scores = {"found_%": 0.0, "extra_%": 100.0 * any(row.min() > _FOUND_M for row in apart)}
    if not sightings or apart[:, 0].min() > _FOUND_M:
        return scores
    seen = sightings[apart[:, 0].argmin()]
    (hand, points_m), vertices_m = place_hand(estimator.method, seen), truth.vertices_m()
    surface = yield from estimate_shape(estimator.method, seen, hand, register=False, occupancy=True)
    registered = yield from estimate_shape(estimator.method, seen, hand, register=True)
    scores |= {
        "found_%": 100.0,
        "side_%": 100.0 * (seen.is_right == truth.is_right),
        "heatmap_joints_mm": _mean_mm(seen.pose.joints_m, truth.joints_m),
        "fitted_joints_mm": _mean_mm(points_m[JOINT_POINTS], truth.joints_m),
        "template_vertices_mm": _mean_mm(hand.vertices_m(), vertices_m),
        "surface_vertices_mm": _mean_mm(surface.vertices_m, vertices_m),
        "registered_vertices_mm": _mean_mm(registered.vertices_m, vertices_m),
    }
    if seen.is_right == truth.is_right and surface.occupancy_logits is not None:
        inside, guessed = hand_occupancy(seen.pose.cube.from_camera(vertices_m)), surface.occupancy_logits > 0
        scores["occupancy_iou_%"] = 100 * (inside & guessed).sum() / max((inside | guessed).sum(), 1)
    return scores


def score(estimator: HandEstimator, count: int, *, in_the_air: bool = True) -> dict[str, float]:
    """Means, with no hint given. Errors are over all hands found, those of the wrong side included."""
    samples = defaultdict(list)
    for frame in held_out_frames(count, in_the_air=in_the_air):
        for name, value in run(estimator.backend, _measure(estimator, frame)).items():
            samples[name].append(value)
    return {"frames": count} | {name: round(float(np.mean(values)), 2) for name, values in samples.items()}
