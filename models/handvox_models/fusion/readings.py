"""What one camera says of a hand, from its depth and its colours."""

from dataclasses import dataclass

import numpy as np

from handvox.arrays import Array, Floats, unit
from handvox.color import search as picture_search
from handvox.estimator import HandEstimator
from handvox.frames.view import View
from handvox.pipeline.outputs import place_hand
from handvox.pipeline.search import Query, Sighting, find_hands, look_at
from handvox.pipeline.steps import run


@dataclass(frozen=True, eq=False)
class Shot:
    view: View
    pixels: Array | None  # (H, W, 3) bytes, to which the depth is aligned


@dataclass(frozen=True, eq=False)
class Reading:
    joints_m: Floats  # (21, 3) in world space
    weights: Floats  # (21,): the inverse of each joint's expected squared error
    is_right: bool


@dataclass(frozen=True)
class Reader:
    depth: HandEstimator
    color: HandEstimator

    def search(self, view: View) -> list[Reading]:
        found = run(self.depth.backend, find_hands(view.depth, self.depth.method, Query()))
        return [self._from_depth(view, seen) for seen in found]

    def read(self, shot: Shot, expected_m: Floats, is_right: bool) -> Reading:
        """The hand that is expected at these joints. Depth and colour count as far as their networks trust them."""
        view = shot.view
        expected_m, shown_right = view.from_space(expected_m), is_right != view.mirrored
        seen = run(self.depth.backend, look_at(view.depth, self.depth.method, expected_m, shown_right))
        own = self._from_depth(view, seen)
        if shot.pixels is None or expected_m[:, 2].min() <= 0:
            return own

        ranges_m, per_metre = np.linalg.norm(expected_m, axis=1), view.depth.pinhole.fx / expected_m[:, 2].mean()
        expected = np.column_stack([view.pixels(expected_m), (ranges_m - ranges_m.mean()) * per_metre])
        seen = run(self.color.backend, picture_search.look_at(shot.pixels, self.color.method, expected, shown_right))
        pixels, behind_m = seen.pose.joints_m[:, :2], seen.pose.joints_m[:, 2] / per_metre
        columns, rows = (view.lens.straighten(pixels) if view.lens else pixels).T
        if not seen.is_hand or np.isnan(columns).any():
            return own

        # A picture shows no distance, so that is the depth's.
        ranges_m = behind_m - behind_m.mean() + np.linalg.norm(view.from_space(own.joints_m), axis=1).mean()
        joints_m = unit(view.depth.pinhole.unproject(columns, rows, np.ones_like(rows))) * ranges_m[:, None]
        weights = seen.score / np.square(seen.pose.errors_m / per_metre)
        shares = (weights / (weights + own.weights))[:, None]
        joints_m = own.joints_m + shares * (joints_m @ view.to_space.T + view.origin_m - own.joints_m)
        return Reading(joints_m, weights + own.weights, is_right)

    def _from_depth(self, view: View, seen: Sighting) -> Reading:
        joints_m = place_hand(self.depth.method, view.depth, seen)[1].joints_m @ view.to_space.T + view.origin_m
        return Reading(joints_m, seen.score / np.square(seen.pose.errors_m), seen.is_right != view.mirrored)
