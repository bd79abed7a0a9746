"""Pinching and grabbing. The thresholds come from the estimates of the generator's rendered poses and grips."""

import math

import numpy as np

from handvox.hand.layout import own_layout
from handvox.hand.openxr import xr_radii_m
from handvox.hand.skeleton import FINGER_BONES
from handvox.numerics.arrays import Floats, unit
from handvox.pipeline.angles import flexion_and_spread
from handvox.result import Gestures

_PINCHED_M, _OPEN_M = 0.008, 0.06
_REACHING_RADIANS, _TUCKED_RADIANS = 2.3, 2.7  # the index finger's three flexions together
_FLAT_RADIANS, _FIST_RADIANS = 0.35, 2.8
_PINCH_STARTS, _PINCH_ENDS = 0.75, 0.45  # strengths
_GRAB_STARTS_RADIANS, _GRAB_ENDS_RADIANS = 1.2, 1.0  # the same, of the straightest finger


def read_gestures(
    joints_m: Floats, bone_axes: Floats, signs: Floats, velocity: Floats | None, before: Gestures | None
) -> Gestures:
    """`joints_m` is (21, 3) and `bone_axes` (21, 3, 3). `signs` take directions to the request's axes.

    A state that held `before`, in a stream's last frame, ends at a looser threshold than it starts, so it is steady.
    """
    along = unit(bone_axes[..., 1])
    curls = flexion_and_spread(bone_axes)[0][1:4].sum(1).tolist()  # the little finger often stands off what is held
    radii_m = xr_radii_m()[[5, 10]].sum() * own_layout().size(joints_m)
    gap_m = max(math.dist(joints_m[4], joints_m[8]) - float(radii_m), 0.0)
    bends = np.arccos((along[FINGER_BONES[:, :2]] * along[FINGER_BONES[:, :2] - 1]).sum(-1).clip(-1, 1))
    # In a fist the two tips are close too. But there the index finger is tucked in, and no finger is straight.
    reaching = _ramp(curls[0], _TUCKED_RADIANS, _REACHING_RADIANS)
    straight = _ramp(min(curls), _GRAB_STARTS_RADIANS, _GRAB_ENDS_RADIANS)
    pinch_strength = min(_ramp(gap_m, _OPEN_M, _PINCHED_M), max(reaching, straight))
    pinching = pinch_strength >= (_PINCH_ENDS if before and before.pinching else _PINCH_STARTS)
    closed = min(curls) >= (_GRAB_ENDS_RADIANS if before and before.grabbing else _GRAB_STARTS_RADIANS)
    return Gestures(
        pinch_distance=round(gap_m, 5),
        pinch_strength=pinch_strength,
        grab_strength=_ramp(float(bends.sum(1).mean()), _FLAT_RADIANS, _FIST_RADIANS),
        pinching=pinching,
        grabbing=closed and not pinching,
        palm_normal=(unit(bone_axes[0, :, 2]) * signs).astype(np.float32),
        palm_velocity=None if velocity is None else (velocity * signs).astype(np.float32),
    )


def _ramp(value: float, zero_at: float, one_at: float) -> float:
    return round(min(max(0.0, (value - zero_at) / (one_at - zero_at)), 1.0), 4)
