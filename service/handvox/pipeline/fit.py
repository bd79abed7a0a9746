"""The hand model, fitted to the pose network's joints: a hand that a person could make, with rotations."""

import numpy as np

from handvox.arrays import Floats
from handvox.hand.kinematics import gauss_newton_step, point_jacobians, turned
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
from handvox.pipeline.cubes import hand_size
from handvox.pipeline.pose import Pose

_STEPS = 3
_PHALANGES = np.r_[THUMB_BONES, FINGER_BONES.ravel()]

# The parameters, in the order of `point_jacobians`, and how far each is expected to be from where it starts.
_TURN, _SHIFT, _SIZE, _SHAPE = slice(0, 3), slice(3, 6), 6, slice(7, 17)
_ANGLES = slice(_SHAPE.stop, _SHAPE.stop + int(FREE_ANGLES.sum()))
_LENGTHS = slice(_ANGLES.stop, _ANGLES.stop + len(_PHALANGES))
_LEEWAY = np.empty(_LENGTHS.stop)
_LEEWAY[_TURN], _LEEWAY[_SHIFT], _LEEWAY[_SIZE], _LEEWAY[_SHAPE] = 0.3, 1, 0.1, 1
_LEEWAY[_ANGLES], _LEEWAY[_LENGTHS] = 0.25, 0.04
_STIFFNESS = _LEEWAY**-2
_ERROR_PER_AXIS = 0.45  # of a joint's expected error; below 1/sqrt(3), since neighbours err together

_ANGLE_COLUMNS, _LENGTH_COLUMNS = np.full((BONE_COUNT, 3), -1), np.full(BONE_COUNT, -1)
_ANGLE_COLUMNS[FREE_ANGLES] = np.arange(_ANGLES.start, _ANGLES.stop)
_LENGTH_COLUMNS[_PHALANGES] = np.arange(_LENGTHS.start, _LENGTHS.stop)
_LOWEST, _HIGHEST = np.full(len(_LEEWAY), -np.inf), np.full(len(_LEEWAY), np.inf)
_LOWEST[_ANGLES], _HIGHEST[_ANGLES] = LOWEST_ANGLES[FREE_ANGLES], HIGHEST_ANGLES[FREE_ANGLES]
_LOWEST[_SIZE], _HIGHEST[_SIZE] = np.log(0.62), np.log(1.25)
_LOWEST[_SHAPE], _HIGHEST[_SHAPE], _LOWEST[_LENGTHS], _HIGHEST[_LENGTHS] = -3, 3, -0.2, 0.2


def _hand(parameters: Floats, palm_axes: Floats, wrist_m: Floats) -> PosedHand:
    angles, scales = np.zeros((BONE_COUNT, 3)), np.full((BONE_COUNT, 3), np.exp(parameters[_SIZE]))
    angles[FREE_ANGLES] = parameters[_ANGLES]
    scales[_PHALANGES, 1] *= np.exp(parameters[_LENGTHS])
    return PosedHand(angles, palm_axes, wrist_m, scales, parameters[_SHAPE])


def fit_hand(pose: Pose, is_right: bool) -> PosedHand:
    """Gauss-Newton from the network's own rotations, trusting each joint as far as the network does."""
    start = np.zeros(len(_LEEWAY))
    start[_ANGLES], start[_SIZE] = pose.free_angles, np.log(hand_size(pose.joints_m) + 1e-3)
    parameters = np.minimum(np.maximum(start, _LOWEST), _HIGHEST)
    weights = np.repeat((_ERROR_PER_AXIS * pose.errors_m) ** -2, 3)
    hand = _hand(parameters, pose.palm_axes(is_right), pose.joints_m[0])
    for _ in range(_STEPS):
        points, _, transforms, hinges = hand.bones
        jacobians = point_jacobians(
            points,
            POINT_BONES,
            transforms,
            hinges,
            template().shape_points,
            _ANGLE_COLUMNS,
            _LENGTH_COLUMNS,
            len(start),
        )
        misses = (pose.joints_m - hand.wrist_m) @ hand.palm_axes - points[JOINT_POINTS]
        slopes = jacobians[JOINT_POINTS].reshape(-1, len(start))
        step = gauss_newton_step(slopes, misses.ravel(), weights, start - parameters, _STIFFNESS)
        parameters = np.minimum(np.maximum(parameters + step, _LOWEST), _HIGHEST)
        hand = _hand(parameters, turned(hand.palm_axes, step[_TURN]), hand.wrist_m + hand.palm_axes @ step[_SHIFT])
    return hand
