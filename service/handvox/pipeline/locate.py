"""Step 1: where hands may be."""

from dataclasses import dataclass

import numpy as np

from handvox.arrays import Floats
from handvox.backends.base import Run
from handvox.frames.pinhole import DepthImage
from handvox.options import Options
from handvox.pipeline.shrink import VOTE_STRIDE, shrink
from handvox.pipeline.steps import Steps

NEAREST_HAND_M = 0.08
_SAME_CENTRE_M, _SAME_HAND_M = 0.05, 0.09


@dataclass(frozen=True, eq=False)
class Candidate:
    centre_m: Floats
    logit: float


def locate(
    depth: DepthImage,
    box: Floats | None = None,
    least_logit: float = 0.0,
    farthest_m: float = Options.max_distance,
    most: int = 4,
) -> Steps[list[Candidate]]:
    """Likely centres of hands, best first. With a `box` of corner pixels (2, 2), the best one in it, however weak."""
    small_m, pinhole = shrink(depth, box)
    z_m = small_m[::VOTE_STRIDE, ::VOTE_STRIDE]
    in_range = (z_m > NEAREST_HAND_M) & (z_m < farthest_m)
    if not in_range.any():
        return []
    inputs = {"depth_m": small_m, "focal": np.array(pinhole.fx, np.float32)}
    votes = (yield Run(["detector"], inputs, fetch=["votes"]))["votes"]
    logits = np.where(in_range, votes[0], -np.inf)
    rows, columns = np.nonzero(logits > (least_logit if box is None else min(least_logit, logits.max() - 1)))
    logits = logits[rows, columns]
    centres_m = (
        pinhole.unproject(columns * VOTE_STRIDE, rows * VOTE_STRIDE, z_m[rows, columns]) + votes[1:, rows, columns].T
    )

    candidates: list[Candidate] = []
    while len(logits) and len(candidates) < (most if box is None else 1):
        best = logits.argmax()
        weights = (np.square(centres_m - centres_m[best]).sum(1) < _SAME_CENTRE_M**2) * np.exp(
            (logits - logits[best]) / 2
        )
        centre_m = weights @ centres_m / weights.sum()
        candidates.append(Candidate(centre_m, float(logits[best])))
        others = np.square(centres_m - centre_m).sum(1) > _SAME_HAND_M**2
        logits, centres_m = logits[others], centres_m[others]
    return candidates
