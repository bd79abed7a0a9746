"""Weights as whole numbers, with a scale for each filter."""

import numpy as np

from handvox.numerics.arrays import Array, Floats


def rounded(filters: Floats, most: int) -> tuple[Array, Floats]:
    """The codes, from -`most` to `most`, and the scales by which they give the filters back.

    Each weight's error is carried into the next. Neighbouring inputs are alike, so such errors cancel in the output,
    where those of plain rounding add up.
    """
    scales = np.maximum(abs(filters).max(tuple(range(1, filters.ndim)), keepdims=True), np.float32(1e-12)) / most
    sums = np.rint((filters / scales).reshape(len(filters), -1).cumsum(1, float))
    return np.diff(sums, prepend=0).clip(-most, most).astype(np.int8).reshape(filters.shape), scales
