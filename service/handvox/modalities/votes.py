"""From the votes of a detector's cells to the hands that they agree on."""

from collections.abc import Callable

import numpy as np

from handvox.numerics.arrays import Floats
from handvox.options import HANDS_IN_A_FRAME

_SAME_CENTRE_M, _SAME_HAND_M = 0.05, 0.09
_SPARE_PROPOSALS = 2

Centres = list[tuple[Floats, float]]  # each with its logit; best first


def most_proposals(max_hands: int) -> int:
    return max(max_hands, HANDS_IN_A_FRAME) + _SPARE_PROPOSALS


def clustered(votes: Floats, logits: Floats, squared_m2: Callable[[Floats, Floats], Floats], most: int) -> Centres:
    """The mean of the votes (N, 3) around the best one, and so on. `squared_m2` is how far votes are from one."""
    centres = Centres()
    while len(logits) and len(centres) < most:
        best = logits.argmax()
        weights = (squared_m2(votes, votes[best]) < _SAME_CENTRE_M**2) * np.exp((logits - logits[best]) / 2)
        centres.append((weights @ votes / weights.sum(), float(logits[best])))
        others = squared_m2(votes, centres[-1][0]) > _SAME_HAND_M**2
        logits, votes = logits[others], votes[others]
    return centres
