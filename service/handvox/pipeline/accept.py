"""The one rule for what is a hand: its score, and the caller's limits."""

import math
from collections.abc import Sequence

import numpy as np

from handvox.numerics.arrays import Array, Floats
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.poses import Poses, Proposals

SAME_HAND_M = 0.07  # two poses whose centres are this near are of one hand
_FAR_BEHIND, _COVERED_M = 1.5, 0.025  # a joint hides what is so many times as far away, and this near its ray
_LEAST_IN_PICTURE = 0.6  # of a new hand's joints; with fewer, its side is a guess


def first_logit(config: PipelineConfig, detector: Floats, verifier: Floats, first_pass: Floats | float) -> Floats:
    """The part of a score's logit that is known before any region is aligned to the hand."""
    weights = config.accept
    summed: Floats = weights.detector_weight * detector + weights.verifier_weight * verifier
    return summed + weights.first_pass_weight * first_pass - weights.threshold


def final_logit(config: PipelineConfig, first: Floats, last_pass: Poses) -> Floats:
    """Without a verifier, the last pass is the best judge, and the other evidence can only lower the score."""
    logit = first + config.accept.last_pass_weight * last_pass.hand_logit + last_pass.color_logit
    return logit if config.accept.verifier_weight else np.minimum(logit, last_pass.hand_logit)


def score_of(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def could_be_wanted(jobs: Sequence[Job], logits: Floats) -> Array:
    """Which of these logits reach their job's `min_score`. Passes over the others are not worth their time."""
    pairs = zip(jobs, logits.tolist(), strict=True)
    reach = [job.insist or score_of(logit + job.hoped_support) >= job.options.min_score for job, logit in pairs]
    return np.array(reach, bool)


def is_wanted(job: Job, centre_m: Sequence[float], score_logit: float) -> bool:
    """Whether a hand is within the caller's `min_score`, `max_distance` and `box`."""
    if score_logit == -math.inf or score_of(score_logit) < job.options.min_score or centre_m[2] > job.max_distance_m:
        return False
    if job.box is None or not job.keeps_to_box:
        return True
    return _share_within(job.view.pinhole.project(np.array([centre_m])), job.box) > 0


def _share_within(pixels: Floats, corners: Floats) -> float:
    return float(((corners[0] <= pixels) & (pixels <= corners[1])).all(-1).mean())


def _shows_its_side(job: Job, joints_m: Floats) -> bool:
    edges = np.array([(0, 0), job.view.depth.values.shape[::-1]]) - 0.5
    return job.side_hint is not None or _share_within(job.view.pinhole.project(joints_m), edges) >= _LEAST_IN_PICTURE


def _is_covered(batch: Batch, centre_m: Sequence[float], hands_m: Floats) -> bool:
    """Whether a place is hidden by one of these hands (N, J, 3). In a picture, a finger can pass for a far hand."""
    before_m = hands_m[hands_m[..., 2] * _FAR_BEHIND < centre_m[2]]
    return not batch.is_apart(centre_m, before_m.tolist(), _COVERED_M)


def new_hands(batch: Batch, poses: Poses, proposals: Proposals, followed: Poses) -> Poses:
    """The poses that are hands, and that neither a followed hand nor a better one explains; best first."""
    centres_m, proposed_m, logits = (
        poses.centre_m.tolist(),
        proposals.regions.centre_m.tolist(),
        poses.score_logit.tolist(),
    )
    kept, known_rows = [], batch.rows_by_frame(followed.frame_index)
    for job, rows, known in zip(batch.jobs, batch.rows_by_frame(poses.frame_index), known_rows, strict=True):
        taken_m, found = followed.centre_m[known].tolist(), list[int]()
        for row in sorted(rows, key=lambda row: -logits[row]):
            is_new = batch.is_apart(proposed_m[row], taken_m, batch.modality.near_a_hand_m) and batch.is_apart(
                centres_m[row], taken_m, SAME_HAND_M
            )
            is_hand = is_wanted(job, centres_m[row], logits[row]) and _shows_its_side(job, poses.joints_m[row])
            if is_new and is_hand and taken_m:
                better_m = np.concatenate([followed.joints_m[known], poses.joints_m[found]])
                is_hand = not _is_covered(batch, centres_m[row], better_m)
            if is_new and (is_hand or job.insist):
                taken_m.append(centres_m[row])
                found.append(row)
        kept += found[: job.max_hands]
    return poses.keep(kept)
