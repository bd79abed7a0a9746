"""What stays the same from frame to frame: triangles, rest pose, UVs and skin weights."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from handvox.bundles.bundle import Bundle
from handvox.hand.layout import Layout, own_layout
from handvox.hand.openxr import AXIS_SIGNS, BONE_XR_JOINTS, XR_NAMES, XR_PARENTS, quaternions, xr_frames, xr_positions
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, Integers
from handvox.options import Axes, Side, check_choice
from handvox.result import array_field

_INFLUENCES = 4
_PALM_TO_CAMERA = np.array([1.0, -1.0, -1.0])  # at rest the palm faces the camera, fingers up
_WEBXR_NAMES = (
    "wrist",
    *(f"thumb-{joint}" for joint in ("metacarpal", "phalanx-proximal", "phalanx-distal", "tip")),
    *(
        f"{finger}-finger-{joint}"
        for finger in ("index", "middle", "ring", "pinky")
        for joint in ("metacarpal", "phalanx-proximal", "phalanx-intermediate", "phalanx-distal", "tip")
    ),
)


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
    webxr_joint_names: list[str]  # WebXR's 25 joints, which are OpenXR's after the palm
    skin_joints: Integers = array_field(-1, _INFLUENCES, dtype="<i4")  # OpenXR joints, for each vertex
    skin_weights: Floats = array_field(-1, _INFLUENCES)
    right: RestHand
    left: RestHand

    def side(self, side: Side) -> RestHand:
        return self.right if side == "right" else self.left


def _rest_hand(layout: Layout, side: Side, axes: Axes) -> RestHand:
    rest = template()
    to_camera = _PALM_TO_CAMERA * (1 if side == "right" else -1, 1, 1)
    signs = to_camera * AXIS_SIGNS[axes]
    corners = [0, 1, 2] if signs.prod() > 0 else [0, 2, 1]
    lowest, span = rest.face_uvs.min((0, 1)), np.ptp(rest.face_uvs, axis=(0, 1)).max()
    with_uvs, with_openxr = (slice(None if own else 0) for own in (layout.has_own_mesh, layout.has_own_joints))
    arrays = (
        (rest.face_uvs[with_uvs, corners] - lowest) / span,
        layout.vertices_m * signs,
        layout.joints_m * signs,
        xr_positions(rest.points)[with_openxr] * signs,
        quaternions(xr_frames(rest.bone_axes * to_camera[:, None], axes))[with_openxr],
    )
    return RestHand(
        np.ascontiguousarray(layout.faces[:, corners]), *(np.ascontiguousarray(a, np.float32) for a in arrays)
    )


def topology(axes: Axes = "opencv", model: str | Path | None = None) -> Topology:
    """The mesh's fixed parts, for results in these `axes`. Only a model trained on another mesh needs naming."""
    stored = None if model is None else Bundle.open(model).manifest["pipeline"].get("layout")
    return topology_of(Layout.of(stored) if stored else own_layout(), axes)


@lru_cache(maxsize=32)
def topology_of(layout: Layout, axes: Axes) -> Topology:
    """A data set's mesh has no UVs and no skin weights, and its skeleton no OpenXR joints."""
    check_choice("axes", axes, Axes)
    rest, right = template(), _rest_hand(layout, "right", axes)
    to_openxr = np.eye(len(XR_NAMES), dtype=np.float32)[BONE_XR_JOINTS]
    weights = rest.weights[: rest.hand_vertex_count * layout.has_own_mesh] @ to_openxr
    strongest = np.argsort(-weights, axis=1, kind="stable")[:, :_INFLUENCES]
    kept = np.take_along_axis(weights, strongest, 1)
    return Topology(
        faces=right.faces,
        joint_names=list(layout.joint_names),
        joint_parents=list(layout.joint_parents),
        openxr_names=list(XR_NAMES) * layout.has_own_joints,
        openxr_parents=list(XR_PARENTS) * layout.has_own_joints,
        webxr_joint_names=list(_WEBXR_NAMES) * layout.has_own_joints,
        skin_joints=np.where(kept > 0, strongest, 0).astype(np.int32),
        skin_weights=kept / kept.sum(1, keepdims=True),
        right=right,
        left=_rest_hand(layout, "left", axes),
    )
