"""One instant's views, in world space, to one hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from handvox.estimator import HandEstimator
from handvox.frames.view import View
from handvox.hand.cloud import even_samples
from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.numerics.arrays import Array, Floats
from handvox.pipeline.fit import fit_to_joints
from handvox_models.datasets.pictures import transferred_parts
from handvox_models.fusion.clouds import cleaned
from handvox_models.fusion.readings import ViewEstimate, read_views, search_views

_ROUNDS, _SAME_HAND_M, _OUTLIER_M = 2, 0.06, 0.02
_NEAR_SKIN_M, _REACH_M, _SKIN_POINTS = 0.014, 0.16, 4096
_EDGE_M = 0.012  # sensors smear depth across larger steps


@dataclass(frozen=True, eq=False)
class Fused:
    hand: PosedHand
    points_m: Floats
    parts: Array
    view_joints_m: Floats  # (views, 21, 3): each view's own reading, at the place that all agreed on

    @property
    def disagreement_mm(self) -> float:
        """The mean joint distance between two views, over all pairs."""
        apart_m = np.linalg.norm(self.view_joints_m[:, None] - self.view_joints_m, axis=-1).mean(-1)
        return float(apart_m.sum() / max(apart_m.size - len(apart_m), 1) * 1000)


def _best_supported(readings: Sequence[ViewEstimate]) -> ViewEstimate:
    def support(own: ViewEstimate) -> float:
        alike = [other for other in readings if other.is_right == own.is_right]
        return sum(
            float(o.weights.mean())
            for o in alike
            if np.linalg.norm(o.joints_m - own.joints_m, axis=1).mean() < _SAME_HAND_M
        )

    return max(readings, key=lambda own: (support(own), own.weights.mean()))


def _hand_points(view: View, hand: PosedHand) -> Floats:
    """The readings that lie near the hand's skin, and away from the picture's depth edges."""
    pinhole, centre_m = view.pinhole, view.from_space(hand.joints_m.mean(0))
    reach = _REACH_M * pinhole.fx / max(centre_m[2], 0.1)
    columns, rows = (
        np.arange(int(at - reach), int(at + reach), max(int(reach / 120), 1)) for at in pinhole.project(centre_m)
    )
    z_m = view.depth.sample_m(rows, columns)
    steady = (z_m > 0) & (np.hypot(*np.gradient(z_m)) < _EDGE_M / 2)
    down, across = np.nonzero(steady)
    points_m = view.to_space(pinhole.unproject(columns[across], rows[down], z_m[steady]))
    skin = KDTree(even_samples(own_layout(), _SKIN_POINTS).on(hand.vertices_m()))
    near: Floats = points_m[skin.query(points_m, distance_upper_bound=_NEAR_SKIN_M)[0] < _NEAR_SKIN_M]
    return near


def fuse(estimator: HandEstimator, views: Sequence[View], count: int) -> Fused | None:
    """The hand that the views agree on best. Each then reads it where the others put it, and they are averaged."""
    found = search_views(estimator, views)
    if not found:
        return None
    best = _best_supported(found)
    joints_m = best.joints_m
    for _ in range(_ROUNDS):
        readings = read_views(estimator, views, joints_m, best.is_right)
        each_m = np.array([reading.joints_m for reading in readings])
        weights = np.array([reading.weights for reading in readings])[..., None]
        weights = weights / (1 + np.square((each_m - joints_m) / _OUTLIER_M).sum(-1, keepdims=True))
        joints_m = (each_m * weights).sum(0) / weights.sum(0)
    hand = fit_to_joints(joints_m, best.is_right)
    points_m = cleaned(np.concatenate([_hand_points(view, hand) for view in views]), count)
    return Fused(hand, points_m, transferred_parts(points_m, hand.vertices_m()), each_m)
