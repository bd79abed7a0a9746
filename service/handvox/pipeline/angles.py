"""The fingers' joint angles, from the axes of their bones."""

import numpy as np

from handvox.hand.skeleton import BONE_PARENTS, FINGER_BONES, JOINT_NAMES, JOINT_POINTS, THUMB_BONES
from handvox.hand.template import template
from handvox.numerics.arrays import Floats
from handvox.result import JointAngles

_BONES = np.vstack([THUMB_BONES, FINGER_BONES]).ravel()
_NAMES = [JOINT_NAMES[JOINT_POINTS.tolist().index(bone)] for bone in _BONES]


def flexion_and_spread(bone_axes: Floats) -> tuple[Floats, Floats]:
    """Each (5, 3) radians: thumb to little finger, base to tip. `bone_axes` (21, 3, 3) may be a mirror image.

    Flexion turns about the parent's hinge, and spread leaves that plane, so both stay defined in a fist.
    """
    flat_axes = bone_axes[BONE_PARENTS[_BONES]] @ template().neutral_axes[_BONES]
    to_thumb, along, to_palm = np.einsum("bij,bi->jb", flat_axes, bone_axes[_BONES, :, 1]).reshape(3, 5, 3)
    return np.arctan2(to_palm, along), np.arctan2(-to_thumb, np.hypot(to_palm, along))


def joint_angles(bone_axes: Floats) -> dict[str, JointAngles]:
    flexion, spread = (angles.ravel().round(4).tolist() for angles in flexion_and_spread(bone_axes))
    return dict(zip(_NAMES, map(JointAngles, flexion, spread), strict=True))
