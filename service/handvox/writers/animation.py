"""An animated GLB: a rigged hand for each slot, whose bones form a tree."""

from typing import BinaryIO

import numpy as np

from handvox.hand.gltf import Gltf
from handvox.hand.openxr import AXIS_SIGNS, XR_NAMES, XR_PARENTS, quaternions, xr_radii_m
from handvox.hand.rig import add_skinned_mesh
from handvox.hand.topology import Topology
from handvox.numerics.arrays import Array, Floats, rotation_matrices
from handvox.options import Axes, Options, Side
from handvox.result import Result
from handvox.writers import Writer
from handvox.writers.clock import Clock
from handvox.writers.columns import hand_columns
from handvox.writers.timeline import Timeline

GENERATOR = "handvox animation"
_WRIST = XR_PARENTS.index(-1)


def _pose(hands: Array, joint: int, axes: Axes) -> tuple[Floats, Floats]:
    """A joint's positions (N, 3) and rotations (N, 3, 3) in N records, in glTF's axes."""
    signs = AXIS_SIGNS[axes] * AXIS_SIGNS["openxr"]
    own_signs = (1, 1, -1 if axes == "unity" else 1)  # Unity's joints point their own z the other way
    rotations = signs[:, None] * rotation_matrices(hands["openxr_rotations"][:, joint]) * own_signs
    return hands["openxr_positions"][:, joint] * signs, rotations


def _keys(hands: Array, joint: int, axes: Axes, origin_m: Floats) -> dict[str, Floats]:
    """A joint's channels, in its parent's space. The wrist's scale is the hand's size."""
    size = hands["openxr_radii"][:, :1] / xr_radii_m()[0]
    positions_m, rotations = _pose(hands, joint, axes)
    if joint == _WRIST:
        keys = {"translation": positions_m - origin_m, "scale": size.repeat(3, 1)}
    else:
        parents_m, parent_rotations = _pose(hands, XR_PARENTS[joint], axes)
        keys = {"translation": np.einsum("nij,ni->nj", parent_rotations, positions_m - parents_m) / size}
        rotations = parent_rotations.swapaxes(1, 2) @ rotations
    turns = quaternions(rotations)
    # q and -q are the same rotation, but Blender blends keys number by number.
    turns[1:] *= np.where((turns[1:] * turns[:-1]).sum(1, keepdims=True) < 0, -1, 1).cumprod(0)
    return keys | {"rotation": turns}


class Animation(Writer):
    def __init__(self, file: BinaryIO, options: Options, topology: Topology, spool: BinaryIO) -> None:
        self._file, self._axes, self._clock, self._times_s = file, options.axes, Clock(), list[float]()
        self._timeline = Timeline(hand_columns(Options(openxr=True), topology), spool)

    def write(self, result: Result) -> None:
        self._times_s.append(self._clock.tick(result.timestamp))
        self._timeline.add(result.hands)

    def finish(self) -> None:
        gltf, records, sides = Gltf(GENERATOR), self._timeline.records(), self._timeline.sides
        for slot, side in enumerate(sides):
            count = sides[: slot + 1].count(side)
            self._add_hand(gltf, side if count == 1 else f"{side}{count}", side, records[records["slot"] == slot])
        self._file.write(gltf.glb())

    def _add_hand(self, gltf: Gltf, name: str, side: Side, hands: Array) -> None:
        """Its nodes hold its first pose, for programs that do not play. In a gap, its skeleton has the scale 0."""
        first, times_s = gltf.count("nodes"), np.array(self._times_s)
        joints, seen = [first + joint for joint in range(len(XR_NAMES))], gltf.accessor(times_s[hands["frame"]], True)
        # It shrinks to where it is first seen, since three.js culls a skinned mesh by its place when first drawn.
        (origin_m,), _ = _pose(hands[:1], _WRIST, self._axes)
        for joint, joint_name in enumerate(XR_NAMES):
            keys = _keys(hands, joint, self._axes, origin_m)
            pose = {path: values[0].tolist() for path, values in keys.items()}
            children = [node for node, parent in zip(joints, XR_PARENTS, strict=True) if parent == joint]
            node = gltf.add("nodes", name=f"{name}_{joint_name}", children=children, **pose)
            for path, values in keys.items():
                gltf.animate(node, path, seen, values, "LINEAR")
        skeleton = gltf.add("nodes", name=f"{name}_skeleton", children=[joints[_WRIST]], translation=origin_m.tolist())
        add_skinned_mesh(gltf, side, joints, skeleton, f"{name}_hand")
        shown = np.zeros((len(times_s), 3))
        shown[hands["frame"]] = 1
        gltf.animate(skeleton, "scale", gltf.accessor(times_s, True), shown, "STEP")
