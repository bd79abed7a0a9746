"""The hand's bones, joints and joint limits.

The palm's axes are x towards the thumb, y towards the middle knuckle and z out of the palm. A bone's y runs
along it. Its angles turn it about z (spread), then x (flexion), then y (twist); all zero is a flat hand.
"""

import numpy as np

# Bones: wrist; thumb (3); metacarpal and three phalanges of each finger; forearm.
BONE_PARENTS = np.array([-1, 0, 1, 2, 0, 4, 5, 6, 0, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18, 0])
BONE_COUNT = len(BONE_PARENTS)
THUMB_BONES = np.array([1, 2, 3])
FINGER_BONES = np.array([[5, 6, 7], [9, 10, 11], [13, 14, 15], [17, 18, 19]])
FOREARM = 20

# Points: the head of each bone, then the five tips. Each moves with one bone.
POINT_BONES = np.r_[BONE_PARENTS, 3, 7, 11, 15, 19]

# Joints: the 21 points that results hold, in MediaPipe's order.
JOINT_POINTS = np.array([0, 1, 2, 3, 21, 5, 6, 7, 22, 9, 10, 11, 23, 13, 14, 15, 24, 17, 18, 19, 25])
JOINT_PARENTS = np.array([-1, 0, 1, 2, 3, 0, 5, 6, 7, 0, 9, 10, 11, 0, 13, 14, 15, 0, 17, 18, 19])
JOINT_COUNT = len(JOINT_POINTS)
JOINT_NAMES = (
    "wrist",
    *(f"thumb_{joint}" for joint in ("cmc", "mcp", "ip", "tip")),
    *(f"{finger}_{joint}" for finger in ("index", "middle", "ring", "pinky") for joint in ("mcp", "pip", "dip", "tip")),
)

SPREAD, FLEXION, TWIST = 0, 1, 2

_degrees = np.zeros((BONE_COUNT, 3, 2))
_degrees[1] = (-40, 30), (-32, 48), (-30, 30)
_degrees[2, :2] = (-20, 15), (-12, 68)
_degrees[3, FLEXION] = -32, 82
_degrees[FINGER_BONES[:, 0]] = (-24, 24), (-35, 95), (-12, 12)
_degrees[FINGER_BONES[3, 0], SPREAD] = -24, 35
_degrees[FINGER_BONES[:, 1], FLEXION] = -8, 110
_degrees[FINGER_BONES[:, 2], FLEXION] = -12, 85
_degrees[[12, 16], FLEXION] = (-3, 10), (-5, 18)
_degrees[FOREARM] = (-35, 30), (-70, 70), (-25, 25)

LOWEST_ANGLES, HIGHEST_ANGLES = np.radians(_degrees[..., 0]), np.radians(_degrees[..., 1])
FREE_ANGLES = HIGHEST_ANGLES > LOWEST_ANGLES
