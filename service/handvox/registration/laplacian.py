"""Laplacian smoothing that does not shrink (Vollmer, Mencl and Müller, 1999)."""

import numpy as np

from handvox.hand.layout import Layout
from handvox.numerics.arrays import Floats

_ROUNDS, _TO_ORIGINAL, _OWN_SHARE = 3, 0.1, 0.5


def smoothed(values: Floats, layout: Layout) -> Floats:
    """Positions or moves of the vertices (V, 3). Each goes to its neighbours' mean, and is then pushed back."""
    starts, ends = np.vstack([layout.edges, layout.open_edges[:, ::-1]]).T
    counts = np.maximum(np.bincount(starts, minlength=len(values)), 1)

    def around(each: Floats) -> Floats:
        return np.array([np.bincount(starts, axis[ends], len(values)) / counts for axis in each])

    original = current = values.T.astype(float)
    for _ in range(_ROUNDS):
        mean = around(current)
        drift = mean - (_TO_ORIGINAL * original + (1 - _TO_ORIGINAL) * current)
        current = mean - (_OWN_SHARE * drift + (1 - _OWN_SHARE) * around(drift))
    return current.T
