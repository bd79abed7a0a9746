"""Which of a modality's proposals are worth reading."""

import numpy as np

from handvox.numerics.arrays import Floats
from handvox.pipeline.batch import Batch
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.poses import Poses, Proposals
from handvox.pipeline.regions import first_regions
from handvox.pipeline.track_state import MOST_BELIEF


def proposals_at(config: PipelineConfig, places: list[tuple[int, Floats, float]]) -> Proposals:
    """From each one's frame, its centre in metres, and the detector's logit."""
    frames, centres_m, logits = zip(*places, strict=True) if places else ((), (), ())
    regions = first_regions(config, np.array(frames, int), np.array(centres_m, float).reshape(-1, 3))
    return Proposals(regions, np.array(logits, float))


def unexplained(batch: Batch, proposals: Proposals, followed: Poses) -> Proposals:
    """The proposals away from the followed hands, in frames whose places are not all taken by sure ones."""
    if not len(followed):
        return proposals
    rows, kept = batch.rows_by_frame(followed.frame_index), []
    for row, frame in enumerate(proposals.regions.frame_index.tolist()):
        has_room = (followed.score_logit[rows[frame]] > MOST_BELIEF).sum() < batch.jobs[frame].max_hands
        centre_m = proposals.regions.centre_m[row].tolist()
        taken_m = followed.centre_m[rows[frame]].tolist()
        if has_room and batch.is_apart(centre_m, taken_m, batch.modality.near_a_hand_m):
            kept.append(row)
    return proposals.keep(kept)
