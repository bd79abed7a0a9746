"""The pose network's passes: a first over each proposal, then more over regions that are aligned to the last answer.

An aligned region shows every hand centred, upright and as a right hand, which is what the network reads best.
"""

import math
from dataclasses import replace

import numpy as np

from handvox.numerics.arrays import Array, Floats, Integers
from handvox.pipeline import accept
from handvox.pipeline.batch import Batch
from handvox.pipeline.poses import Poses, Proposals
from handvox.pipeline.regions import aligned_regions

HOPELESS = -2.0  # a pose with a logit below this is not read again
_REJECTED = -4.0  # nor is a proposal with a verifier's logit below this read at all
# The most that is hoped for from each pass, before the first and after it; and what a pass after that may add to the
# score's logit. On rendered scenes, these limits lose about 1 in 150 hands.
_HOPED_BEFORE, _HOPED_AFTER, _HOPED_GAIN = 5.0, 8.0, 1.5
_SURE_OF_SIDE = 2.0
_OFF_CENTRE_M = 0.02


def first_pass(batch: Batch, proposals: Proposals, benefit: float = 0) -> tuple[Poses, Array]:
    """The poses at the proposals that the verifier lets through, and the mask of those proposals.

    No imagined hand can sway this evidence, since no region is aligned to one. The verifier goes first, because
    it turns most false proposals away in a fraction of a pass's time. So does a score that is out of reach of
    `min_score`, even with the `benefit` that is added to its logit for this test.
    """
    if not len(proposals):
        return batch.no_poses(), np.zeros(0, bool)
    verdicts = batch.modality.verify(batch, proposals.regions)
    hoped = accept.first_logit(batch.config, proposals.detector_logit, verdicts[:, 0], _HOPED_BEFORE)
    hoped += batch.config.accept.last_pass_weight * _HOPED_BEFORE + benefit
    passed = (verdicts[:, 0] >= _REJECTED) | _insisted(batch, proposals.regions.frame_index)
    passed &= accept.could_be_wanted(batch.jobs_of(proposals.regions.frame_index), hoped)
    if not passed.any():
        return batch.no_poses(), passed
    proposals, verdicts = proposals[passed], verdicts[passed]
    poses = batch.modality.read(batch, proposals.regions, aligned=False)
    poses.score_logit = accept.first_logit(batch.config, proposals.detector_logit, verdicts[:, 0], poses.hand_logit)
    poses.side_logit += verdicts[:, 1]
    return poses, passed


def read_aligned(batch: Batch, frame_index: Integers, joints_m: Floats, is_right: Array) -> Poses:
    """Read the hands that are expected at these joints (N, J, 3). `side_logit` then says that the side is right."""
    if not len(frame_index):
        return batch.no_poses()
    poses = batch.modality.read(batch, aligned_regions(batch.config, frame_index, joints_m, is_right), aligned=True)
    poses.side_logit -= batch.config.pose.side_prior
    return poses


def read_again(batch: Batch, poses: Poses, rows: Array, is_right: Array) -> Poses:
    """An aligned pass over a mask of the poses. `is_right` has a row for each of `poses`."""
    return read_aligned(batch, poses.frame_index[rows], poses.joints_m[rows], is_right[rows])


def recentre(batch: Batch, poses: Poses, among: Array) -> None:
    """Replace the poses that lie off their region's centre by one more pass."""
    offsets_m = map(math.dist, poses.centre_m.tolist(), poses.regions.centre_m.tolist())
    if any(far := [offset_m > _OFF_CENTRE_M for offset_m in offsets_m]):
        rows = among & far
        poses[rows] = read_again(batch, poses, rows, poses.is_right)


def refine_poses(batch: Batch, first: Poses, benefit: float = 0) -> Poses:
    """Each first pose after its aligned passes: one for a sure hand, more if its side or its place is in doubt.

    Where there is plainly no hand, the score's logit is minus infinity. `benefit` is as in `first_pass`.
    """
    if not len(first):
        return first
    jobs = batch.jobs_of(first.frame_index)
    hints, hoped = [job.side_hint for job in jobs], batch.config.accept.last_pass_weight * _HOPED_AFTER + benefit
    insisted, unhinted = _insisted(batch, first.frame_index), np.array([hint is None for hint in hints])
    alive = (np.maximum(first.hand_logit, first.score_logit) >= HOPELESS) | insisted
    alive &= accept.could_be_wanted(jobs, first.score_logit + hoped)
    is_right = np.where(unhinted, first.side_logit > 0, np.array(hints, bool))
    poses = read_again(batch, first, alive, is_right)
    if not alive.all():
        poses, aligned = first[np.arange(len(first))], poses
        poses[alive] = aligned

    logit = accept.final_logit(batch.config, first.score_logit, poses)
    promising = accept.could_be_wanted(jobs, logit + _HOPED_GAIN + benefit)
    promising &= (np.maximum(poses.hand_logit, logit) >= HOPELESS) | insisted
    alive &= promising | (batch.modality.always_mirrors & (first.hand_logit > 0))
    side_logit = poses.side_logit + abs(first.side_logit) / 2
    if (doubtful := alive & unhinted & (side_logit < _SURE_OF_SIDE)).any():
        mirrored = read_again(batch, poses, doubtful, ~is_right)
        better = mirrored.side_logit > side_logit[doubtful]
        poses[np.flatnonzero(doubtful)[better]] = mirrored[better]
    if batch.modality.recentres:
        recentre(batch, poses, alive)
    poses.score_logit = np.where(alive, accept.final_logit(batch.config, first.score_logit, poses), -np.inf)
    return poses


def guided_pass(batch: Batch, poses: Poses) -> Poses:
    """In a guided model, the pose network's own reading of the joints. Scores, sides and rotations stay the guide's."""
    if not batch.config.pose.guided:
        return poses
    unguided = replace(batch, config=batch.config.changed(pose={"guided": False}))
    own = read_aligned(unguided, poses.frame_index, poses.joints_m, poses.is_right)
    kept = ("palm_axes", "angles", "hand_logit", "side_logit", "score_logit", "tracks")
    return replace(own, **{name: getattr(poses, name) for name in kept})


def _insisted(batch: Batch, frame_index: Integers) -> Array:
    return np.array([job.insist for job in batch.jobs_of(frame_index)])
