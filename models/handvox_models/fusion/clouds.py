"""Cleaning a merged cloud."""

import numpy as np
from scipy.spatial import KDTree

from handvox.errors import BadDataError
from handvox.numerics.arrays import Floats
from handvox.numerics.geometry import farthest_first
from handvox.system.cores import usable_cores

_NEIGHBOURS, _MOST_DEVIATIONS = 16, 2.0
_PATCH_M, _MOST_IN_A_PATCH = 0.007, 48


def cleaned(points_m: Floats, count: int) -> Floats:
    """Without isolated points, drawn onto one surface where views overlap, and thinned evenly to `count` at most."""
    if len(points_m) <= _NEIGHBOURS:
        raise BadDataError("the views have hardly any readings of the hand")
    spacing_m = np.mean(KDTree(points_m).query(points_m, _NEIGHBOURS, workers=usable_cores())[0], axis=1)
    points_m = points_m[spacing_m <= spacing_m.mean() + _MOST_DEVIATIONS * spacing_m.std()]
    chosen_m = points_m[farthest_first(points_m, 3 * count)]
    distances_m, near = KDTree(points_m).query(chosen_m, min(_MOST_IN_A_PATCH, len(points_m)), workers=usable_cores())
    weights = np.exp(-np.square(distances_m / _PATCH_M))
    smooth_m: Floats = (points_m[near] * weights[..., None]).sum(1) / weights.sum(1, keepdims=True)
    return smooth_m[farthest_first(smooth_m, count)]
