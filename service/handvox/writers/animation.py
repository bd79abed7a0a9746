"""An animated GLB: a rigged hand for each slot, whose bones form a tree."""

from typing import BinaryIO

import numpy as np

from handvox.hand.gltf import Gltf
from handvox.hand.openxr import AXIS_SIGNS, XR_NAMES, XR_PARENTS, quaternions, xr_radii_m
from handvox.hand.rig import add_skinned_mesh, rotation_matrices
from handvox.hand.topology import Topology
from handvox.numerics.arrays import Array, Floats
from handvox.options import Axes, Options, Side
from handvox.result import Result
from handvox.writers import Writer
from handvox.writers.clock import Clock
from handvox.writers.columns import hand_columns
from handvox.writers.timeline import Timeline

GENERATOR = "handvox animation"
_PARENTS, _WRIST = np.array(XR_PARENTS), XR_PARENTS.index(-1)


def _local_poses(hands: Array, axes: Axes) -> tuple[Floats, Floats, Floats]:
    """Of N records, in glTF's axes: each joint's translation (N, 26, 3) and rotation (N, 26, 4) in its parent's space,
    and the hand's size (N, 1), which the wrist carries as its scale."""
    signs = AXIS_SIGNS[axes] * AXIS_SIGNS["openxr"]
    positions_m = hands["openxr_positions"] * signs
    # Unity's joints point their own z the other way.
    frames = signs[:, None] * rotation_matrices(hands["openxr_rotations"]) * (1, 1, signs.prod())
    size = hands["openxr_radii"][:, :1] / xr_radii_m()[0]
    to_parent = frames[:, _PARENTS].swapaxes(2, 3)
    translations = (to_parent @ (positions_m - positions_m[:, _PARENTS])[..., None])[..., 0] / size[..., None]
    turns = to_parent @ frames
    translations[:, _WRIST], turns[:, _WRIST] = positions_m[:, _WRIST], frames[:, _WRIST]
    rotations = quaternions(turns.reshape(-1, 3, 3)).reshape(len(hands), -1, 4)
    # q and -q are the same rotation, but Blender blends keys number by number.
    rotations[1:] *= np.where((rotations[1:] * rotations[:-1]).sum(-1, keepdims=True) < 0, -1, 1).cumprod(0)
    return translations, rotations, size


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
        translations, rotations, size = _local_poses(hands, self._axes)
        # So it shrinks to where it is first seen: three.js culls a skinned mesh by its place in the first frame drawn.
        origin_m = translations[0, _WRIST].copy()
        translations[:, _WRIST] -= origin_m
        first, times_s = gltf.count("nodes"), np.array(self._times_s)
        joints, keys = [first + joint for joint in range(len(XR_NAMES))], gltf.accessor(times_s[hands["frame"]], True)
        for joint, joint_name in enumerate(XR_NAMES):
            paths = {"translation": translations[:, joint], "rotation": rotations[:, joint]}
            if joint == _WRIST:
                paths["scale"] = size.repeat(3, 1)
            pose = {path: values[0].tolist() for path, values in paths.items()}
            children = (first + np.flatnonzero(joint == _PARENTS)).tolist()
            node = gltf.add("nodes", name=f"{name}_{joint_name}", children=children, **pose)
            for path, values in paths.items():
                gltf.animate(node, path, keys, values, "LINEAR")
        skeleton = gltf.add("nodes", name=f"{name}_skeleton", children=[joints[_WRIST]], translation=origin_m.tolist())
        add_skinned_mesh(gltf, side, joints, skeleton, f"{name}_hand")
        shown = np.zeros((len(times_s), 3))
        shown[hands["frame"]] = 1
        gltf.animate(skeleton, "scale", gltf.accessor(times_s, True), shown, "STEP")
