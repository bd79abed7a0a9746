"""Where hands may be in depth frames: each cell of the detector's output votes for a hand's centre."""

from collections.abc import Sequence

import numpy as np

from handvox.backends.base import Backend
from handvox.frames.pinhole import Pinhole
from handvox.modalities.depth_views import VOTE_STRIDE, shrink
from handvox.modalities.votes import Centres, clustered, most_proposals
from handvox.numerics.arrays import Floats
from handvox.pipeline.batch import Job

NEAREST_HAND_M = 0.08
_BOXED_LOGIT = 6.0  # a caller's box counts as a sure detection


def find_centres(backend: Backend, jobs: Sequence[Job], min_logit: float) -> list[Centres]:
    """For each frame, in metres. In a job's box, only the best place, however weak."""
    views = [shrink(job.view.depth, job.box) for job in jobs]
    cells_m = [small_m[::VOTE_STRIDE, ::VOTE_STRIDE] for small_m, _ in views]
    in_range = [(z_m > NEAREST_HAND_M) & (z_m < job.max_distance_m) for z_m, job in zip(cells_m, jobs, strict=True)]
    frames, found = [frame for frame, mask in enumerate(in_range) if mask.any()], list[Centres]([] for _ in jobs)
    inputs = [{"depth_m": views[frame][0], "focal": np.array(views[frame][1].fx, np.float32)} for frame in frames]
    for frame, outputs in zip(frames, backend.run(["detector"], inputs, ["votes"]) if frames else (), strict=True):
        job, votes = jobs[frame], outputs["votes"]
        cells = np.where(in_range[frame], votes[0], -np.inf), votes[1:], cells_m[frame], views[frame][1]
        if job.box is None:
            found[frame] = _clustered(*cells, min_logit, most_proposals(job.max_hands))
        else:
            best = _clustered(*cells, min(min_logit, cells[0].max() - 1), 1)
            found[frame] = [(centre_m, max(logit, _BOXED_LOGIT)) for centre_m, logit in best]
    return found


def _clustered(
    logits: Floats, offsets_m: Floats, z_m: Floats, pinhole: Pinhole, min_logit: float, most: int
) -> Centres:
    rows, columns = np.nonzero(logits > min_logit)
    votes_m = (
        pinhole.unproject(columns * VOTE_STRIDE, rows * VOTE_STRIDE, z_m[rows, columns]) + offsets_m[:, rows, columns].T
    )
    return clustered(votes_m, logits[rows, columns], lambda votes, one: np.square(votes - one).sum(1), most)
