"""What each camera says of a hand, from its depth and any colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handvox.estimator import HandEstimator
from handvox.frames.view import View
from handvox.numerics.arrays import Floats
from handvox.pipeline.accept import score_of
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.fit import fit_hands
from handvox.pipeline.poses import Poses
from handvox.pipeline.refine import read_aligned
from handvox.pipeline.stages import find_hands


@dataclass(frozen=True, eq=False)
class ViewEstimate:
    joints_m: Floats  # (21, 3) in world space
    weights: Floats  # (21,): the inverse of each joint's expected squared error
    is_right: bool


def _estimates(batch: Batch, poses: Poses) -> list[ViewEstimate]:
    if not len(poses):
        return []
    columns = fit_hands(batch, poses).reported_joints_m, poses.errors_m, poses.score_logit, poses.is_right
    return [
        ViewEstimate(
            job.view.to_space(joints_m), score_of(logit) / np.square(errors_m), bool(is_right != job.view.mirrored)
        )
        for job, joints_m, errors_m, logit, is_right in zip(batch.jobs_of(poses.frame_index), *columns, strict=True)
    ]


def search_views(estimator: HandEstimator, views: Sequence[View]) -> list[ViewEstimate]:
    """Every hand that each view finds by itself."""
    batch = estimator.batch([*map(Job, views)])
    return _estimates(batch, find_hands(batch))


def read_views(
    estimator: HandEstimator, views: Sequence[View], expected_m: Floats, is_right: bool
) -> list[ViewEstimate]:
    """Each view's estimate of the hand that is expected at these joints in world space."""
    batch, seen_m = estimator.batch([*map(Job, views)]), np.array([view.from_space(expected_m) for view in views])
    sides = np.array([is_right != view.mirrored for view in views])
    return _estimates(batch, read_aligned(batch, np.arange(len(views)), seen_m, sides))
