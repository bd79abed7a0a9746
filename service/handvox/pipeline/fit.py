"""The hand model, fitted to the pose network's joints: a hand that a person could make, with rotations."""

import math
from functools import cache

import numpy as np

from handvox.hand.kinematics import FIRST_SHAPE, SIZE, Skeleton, fit_joints
from handvox.hand.model import PosedHand
from handvox.hand.skeleton import (
    BONE_COUNT,
    FINGER_BONES,
    FREE_ANGLES,
    HIGHEST_ANGLES,
    JOINT_POINTS,
    LOWEST_ANGLES,
    POINT_BONES,
    THUMB_BONES,
)
from handvox.hand.template import template
from handvox.pipeline.method import hand_size
from handvox.pipeline.pose import Pose

_STEPS = 3
_PHALANGES = np.r_[THUMB_BONES, FINGER_BONES.ravel()]

_ERROR_PER_AXIS = 0.45  # of a joint's expected error; below 1/sqrt(3), since neighbours err together

_SHAPE = slice(FIRST_SHAPE, FIRST_SHAPE + 10)
_ANGLES = slice(_SHAPE.stop, _SHAPE.stop + int(FREE_ANGLES.sum()))
_LENGTHS = slice(_ANGLES.stop, _ANGLES.stop + len(_PHALANGES))

# Each parameter's lowest value, its highest, and how far it is expected to be from where it starts.
_BOUNDS = np.zeros((3, _LENGTHS.stop))
_BOUNDS[2, :SIZE] = 0.3, 0.3, 0.3, 1, 1, 1
_BOUNDS[:, SIZE] = np.log(0.62), np.log(1.25), 0.1
_BOUNDS.T[_SHAPE] = -3, 3, 1
_BOUNDS[:, _ANGLES] = LOWEST_ANGLES[FREE_ANGLES], HIGHEST_ANGLES[FREE_ANGLES], np.full(FREE_ANGLES.sum(), 0.25)
_BOUNDS.T[_LENGTHS] = -0.2, 0.2, 0.04


@cache
def _skeleton() -> Skeleton:
    angle_columns, length_columns = np.full((BONE_COUNT, 3), -1), np.full(BONE_COUNT, -1)
    angle_columns[FREE_ANGLES] = np.arange(_ANGLES.start, _ANGLES.stop)
    length_columns[_PHALANGES] = np.arange(_LENGTHS.start, _LENGTHS.stop)
    rest = template()
    baked = rest.points, rest.shape_points, rest.bone_axes, rest.neutral_axes
    return Skeleton(*baked, POINT_BONES, JOINT_POINTS, angle_columns, length_columns)


def fit_hand(pose: Pose, is_right: bool, steps: int = _STEPS) -> PosedHand:
    """Gauss-Newton from the network's own rotations, trusting each joint as far as the network does."""
    start = np.zeros(_LENGTHS.stop)
    start[_ANGLES], start[SIZE] = pose.free_angles, math.log(hand_size(pose.joints_m) + 1e-3)
    errors_m, palm_axes = _ERROR_PER_AXIS * pose.errors_m, np.ascontiguousarray(pose.palm_axes(is_right))
    *placed, parameters = fit_joints(_skeleton(), pose.joints_m, errors_m, palm_axes, start, _BOUNDS, steps)
    angles, palm_axes, wrist_m, scales = placed
    return PosedHand(angles, palm_axes, wrist_m, scales, parameters[_SHAPE])
