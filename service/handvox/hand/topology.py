"""What stays the same from frame to frame: triangles, rest pose, UVs and skin weights."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from handvox.arrays import Floats, Integers
from handvox.hand.openxr import AXIS_SIGNS, BONE_XR_JOINTS, XR_NAMES, XR_PARENTS, quaternions, xr_frames, xr_positions
from handvox.hand.skeleton import JOINT_NAMES, JOINT_PARENTS, JOINT_POINTS
from handvox.hand.template import template
from handvox.options import Axes, Side, check_choice
from handvox.result import array_field

_INFLUENCES = 4
_PALM_TO_CAMERA = np.array([1.0, -1.0, -1.0])  # at rest the palm faces the camera, fingers up


@dataclass(frozen=True, eq=False)
class RestHand:
    """One side at rest, with its wrist at the origin."""

    faces: Integers = array_field(-1, 3, dtype="<i4")  # (b - a) x (c - a) points outward
    face_uvs: Floats = array_field(-1, 3, 2)  # of each corner of each triangle; v runs upward
    vertices: Floats = array_field(-1, 3)
    joints: Floats = array_field(-1, 3)
    openxr_positions: Floats = array_field(-1, 3)
    openxr_rotations: Floats = array_field(-1, 4)


@dataclass(frozen=True, eq=False, kw_only=True)
class Topology:
    faces: Integers = array_field(-1, 3, dtype="<i4")  # the right hand's
    joint_names: list[str]
    joint_parents: list[int]
    openxr_names: list[str]
    openxr_parents: list[int]
    skin_joints: Integers = array_field(-1, _INFLUENCES, dtype="<i4")  # OpenXR joints, for each vertex
    skin_weights: Floats = array_field(-1, _INFLUENCES)
    right: RestHand
    left: RestHand

    def side(self, side: Side) -> RestHand:
        return self.right if side == "right" else self.left


def _rest_hand(side: Side, axes: Axes) -> RestHand:
    rest = template()
    to_camera = _PALM_TO_CAMERA * (1 if side == "right" else -1, 1, 1)
    signs = to_camera * AXIS_SIGNS[axes]
    corners = [0, 1, 2] if signs.prod() > 0 else [0, 2, 1]
    lowest, span = rest.face_uvs.min((0, 1)), np.ptp(rest.face_uvs, axis=(0, 1)).max()
    arrays = (
        (rest.face_uvs[:, corners] - lowest) / span,
        rest.vertices[: rest.hand_vertex_count] * signs,
        rest.points[JOINT_POINTS] * signs,
        xr_positions(rest.points) * signs,
        quaternions(xr_frames(rest.bone_axes * to_camera[:, None], axes)),
    )
    return RestHand(
        np.ascontiguousarray(rest.faces[:, corners]), *(np.ascontiguousarray(a, np.float32) for a in arrays)
    )


@cache
def topology(axes: Axes = "opencv") -> Topology:
    """The mesh's fixed parts, for results in these `axes`."""
    check_choice("axes", axes, Axes)
    rest, right = template(), _rest_hand("right", axes)
    weights = rest.weights[: rest.hand_vertex_count] @ np.eye(len(XR_NAMES), dtype=np.float32)[BONE_XR_JOINTS]
    strongest = np.argsort(-weights, axis=1, kind="stable")[:, :_INFLUENCES]
    kept = np.take_along_axis(weights, strongest, 1)
    return Topology(
        faces=right.faces,
        joint_names=list(JOINT_NAMES),
        joint_parents=JOINT_PARENTS.tolist(),
        openxr_names=list(XR_NAMES),
        openxr_parents=list(XR_PARENTS),
        skin_joints=np.where(kept > 0, strongest, 0).astype(np.int32),
        skin_weights=kept / kept.sum(1, keepdims=True),
        right=right,
        left=_rest_hand("left", axes),
    )
