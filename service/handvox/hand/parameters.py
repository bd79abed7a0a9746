"""The hand model's parameters in a fit: their order, their limits, and how far each may stray from its start."""

from functools import cache, lru_cache

import numpy as np

from handvox.hand.kinematics import FIRST_SHAPE, SIZE, Skeleton
from handvox.hand.skeleton import (
    BONE_COUNT,
    FINGER_BONES,
    FREE_ANGLES,
    HIGHEST_ANGLES,
    LOWEST_ANGLES,
    POINT_BONES,
    THUMB_BONES,
)
from handvox.hand.template import template
from handvox.numerics.arrays import Floats

# After the palm's turn and shift and the log of the size come the shape components, the free angles, the log of
# each phalanx's length, and the sensor's two biases.
_PHALANGES = np.r_[THUMB_BONES, FINGER_BONES.ravel()]
SHAPE = slice(FIRST_SHAPE, FIRST_SHAPE + 10)
ANGLES = slice(SHAPE.stop, SHAPE.stop + int(FREE_ANGLES.sum()))
_LENGTHS = slice(ANGLES.stop, ANGLES.stop + len(_PHALANGES))
PROPORTIONS = np.r_[SIZE, SHAPE, _LENGTHS]  # those that are one person's, and do not change as the hand moves
# How far the sensor puts outlines outside the skin, and surfaces before it.
OUTLINE_BIAS, SURFACE_BIAS = _LENGTHS.stop, _LENGTHS.stop + 1


@lru_cache(maxsize=8)
def parameter_bounds(angle_error: float, proportion_error: float) -> Floats:
    """(3, parameters): the lowest value of each, its highest, and its standard deviation around its start."""
    bounds = np.zeros((3, _LENGTHS.stop + 2))
    bounds[2, :SIZE] = 0.3, 0.3, 0.3, 1, 1, 1
    bounds[:, SIZE] = np.log(0.62), np.log(1.25), 0.1
    bounds.T[SHAPE] = -3, 3, proportion_error
    bounds[:2, ANGLES], bounds[2, ANGLES] = (LOWEST_ANGLES[FREE_ANGLES], HIGHEST_ANGLES[FREE_ANGLES]), angle_error
    bounds.T[_LENGTHS] = -0.2, 0.2, 0.04 * proportion_error
    bounds.T[[OUTLINE_BIAS, SURFACE_BIAS]] = (-0.008, 0.008, 0.002), (-0.008, 0.008, 0.0012)
    return bounds


@cache
def fitted_skeleton() -> Skeleton:
    angle_columns, length_columns = np.full((BONE_COUNT, 3), -1), np.full(BONE_COUNT, -1)
    angle_columns[FREE_ANGLES] = np.arange(ANGLES.start, ANGLES.stop)
    length_columns[_PHALANGES] = np.arange(_LENGTHS.start, _LENGTHS.stop)
    rest = template()
    baked = rest.points, rest.shape_points, rest.bone_axes, rest.neutral_axes
    return Skeleton(*baked, POINT_BONES, angle_columns, length_columns)
