"""What each camera says of a hand, from its depth and its colours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handvox.estimator import HandEstimator
from handvox.frames.view import View
from handvox.numerics.arrays import Array, Floats, unit
from handvox.pipeline.accept import score_of
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.fit import fit_hands
from handvox.pipeline.poses import Poses
from handvox.pipeline.refine import read_aligned
from handvox.pipeline.stages import find_hands
from handvox_models.stages import from_picture_space, read_hand, to_picture_space


@dataclass(frozen=True, eq=False)
class Shot:
    view: View
    pixels: Array | None  # (H, W, 3) bytes, to which the depth is aligned


@dataclass(frozen=True, eq=False)
class ViewEstimate:
    joints_m: Floats  # (21, 3) in world space
    weights: Floats  # (21,): the inverse of each joint's expected squared error
    is_right: bool


def _from_depth(batch: Batch, poses: Poses) -> list[ViewEstimate]:
    if not len(poses):
        return []
    columns = fit_hands(batch, poses).reported_joints_m, poses.errors_m, poses.score_logit, poses.is_right
    return [
        ViewEstimate(
            job.view.to_space(joints_m), score_of(logit) / np.square(errors_m), bool(is_right != job.view.mirrored)
        )
        for job, joints_m, errors_m, logit, is_right in zip(batch.jobs_of(poses.frame_index), *columns, strict=True)
    ]


@dataclass(frozen=True)
class Reader:
    depth: HandEstimator
    color: HandEstimator

    def search(self, shots: Sequence[Shot]) -> list[ViewEstimate]:
        """Every hand that each view finds by itself."""
        batch = self.depth.batch([Job(shot.view) for shot in shots])
        return _from_depth(batch, find_hands(batch))

    def read(self, shots: Sequence[Shot], expected_m: Floats, is_right: bool) -> list[ViewEstimate]:
        """Each view's estimate of the hand that is expected at these joints in world space."""
        batch, seen_m = (
            self.depth.batch([Job(shot.view) for shot in shots]),
            [s.view.from_space(expected_m) for s in shots],
        )
        sides = np.array([is_right != shot.view.mirrored for shot in shots])
        poses = read_aligned(batch, np.arange(len(shots)), np.array(seen_m), sides)
        return [*map(self._with_colour, shots, seen_m, _from_depth(batch, poses))]

    def _with_colour(self, shot: Shot, expected_m: Floats, own: ViewEstimate) -> ViewEstimate:
        """Depth and colour count as far as their networks trust them."""
        if shot.pixels is None or expected_m[:, 2].min() <= 0:
            return own
        view, picture = shot.view, View.of_picture(shot.pixels)
        ranges_m, per_metre = np.linalg.norm(expected_m, axis=1), view.pinhole.fx / expected_m[:, 2].mean()
        expected = np.column_stack([view.pixels(expected_m), ranges_m * per_metre])
        nominal_m = from_picture_space(picture, expected, self.color.config.layout.size(expected))
        poses = read_hand(self.color.batch([Job(picture)]), nominal_m, own.is_right != view.mirrored)
        joints = to_picture_space(picture, poses.joints_m[0], poses)
        columns, rows = (view.lens.straighten(joints[:, :2]) if view.lens else joints[:, :2]).T
        if poses.hand_logit[0] <= 0 or np.isnan(columns).any():
            return own

        # A picture shows no distance, so that is the depth's.
        seen_ranges_m = joints[:, 2] / per_metre + np.linalg.norm(view.from_space(own.joints_m), axis=1).mean()
        joints_m = unit(view.pinhole.unproject(columns, rows, np.ones_like(rows))) * seen_ranges_m[:, None]
        errors_m = poses.errors_m[0] * picture.pinhole.fx / poses.centre_m[0, 2] / per_metre
        weights = score_of(poses.hand_logit[0]) / np.square(errors_m)
        shares = (weights / (weights + own.weights))[:, None]
        return ViewEstimate(
            own.joints_m + shares * (view.to_space(joints_m) - own.joints_m), weights + own.weights, own.is_right
        )
