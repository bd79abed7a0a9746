"""The hand as OpenXR's 26 joints, in each convention of axes."""

from functools import cache

import numpy as np

from handvox.hand.skeleton import POINT_BONES
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, unit
from handvox.options import Axes

AXIS_SIGNS: dict[Axes, Floats] = {
    "opencv": np.array([1.0, 1.0, 1.0]),
    "openxr": np.array([1.0, -1.0, -1.0]),
    "unity": np.array([1.0, -1.0, 1.0]),
}
XR_NAMES = (
    "palm",
    "wrist",
    *(f"thumb_{joint}" for joint in ("metacarpal", "proximal", "distal", "tip")),
    *(
        f"{finger}_{joint}"
        for finger in ("index", "middle", "ring", "little")
        for joint in ("metacarpal", "proximal", "intermediate", "distal", "tip")
    ),
)
XR_PARENTS = (1, -1, 1, 2, 3, 4, *(parent for first in (6, 11, 16, 21) for parent in (1, *range(first, first + 4))))
_MIDDLE_METACARPAL = 8
_POINTS = np.array([8, 0, 1, 2, 3, 21, 4, 5, 6, 7, 22, 8, 9, 10, 11, 23, 12, 13, 14, 15, 24, 16, 17, 18, 19, 25])
_BONES = np.where(_POINTS > 20, POINT_BONES[_POINTS], _POINTS)  # a tip turns with its last bone
BONE_XR_JOINTS = np.array(
    [*(_POINTS.tolist().index(bone, 1) for bone in range(20)), 1]
)  # the forearm goes to the wrist


def xr_positions(points_m: Floats) -> Floats:
    positions_m: Floats = points_m[_POINTS]
    positions_m[0] = (points_m[_MIDDLE_METACARPAL] + points_m[_MIDDLE_METACARPAL + 1]) / 2
    return positions_m


def xr_frames(bone_axes: Floats, axes: Axes) -> Floats:
    """Rotation matrices (26, 3, 3) from bone axes in OpenCV's convention.

    On both hands +Y leaves the back of the hand. +Z points away from the fingertip, or towards it in Unity.
    """
    own = bone_axes[_BONES] * AXIS_SIGNS[axes][:, None]
    z = unit(own[..., 1]) * (1 if axes == "unity" else -1)
    x = unit(np.cross(-own[..., 2], z))
    return np.stack([x, np.cross(z, x), z], axis=-1)


def quaternions(rotations: Floats) -> Floats:
    """Matrices (N, 3, 3) to (N, 4): x, y, z, w, with w at least 0."""
    trace = np.trace(rotations, axis1=1, axis2=2)
    outer = np.empty((len(rotations), 4, 4))  # 4 q q^T, whose longest row is the best measured
    outer[:, :3, :3] = rotations + rotations.swapaxes(1, 2) + (1 - trace)[:, None, None] * np.eye(3)
    outer[:, 3, :3] = outer[:, :3, 3] = (rotations - rotations.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)]
    outer[:, 3, 3] = 1 + trace
    best = unit(outer[np.arange(len(outer)), outer.diagonal(axis1=1, axis2=2).argmax(1)])
    return np.where(best[:, 3:] < 0, -best, best)


@cache
def xr_radii_m() -> Floats:
    """Each joint's distance to the template's skin."""
    rest = template()
    distances = np.linalg.norm(xr_positions(rest.points)[:, None] - rest.vertices, axis=-1)
    radii_m: Floats = np.sort(distances)[:, :10].mean(1)
    return radii_m
