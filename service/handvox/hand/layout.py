"""The skeleton and mesh that a model answers with: handvox's own, or those of the data set that it was trained on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from handvox.hand.skeleton import JOINT_NAMES, JOINT_PARENTS, JOINT_POINTS
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, Integers, kernel
from handvox.numerics.geometry import farthest_first


@kernel
def skeleton_length_m(joints_m: Floats, parents: Integers) -> float:
    """Of all bones together."""
    total_m = 0.0
    for joint in range(len(parents)):
        own, above = joints_m[joint], joints_m[joint if parents[joint] < 0 else parents[joint]]
        total_m += math.sqrt((own[0] - above[0]) ** 2 + (own[1] - above[1]) ** 2 + (own[2] - above[2]) ** 2)
    return total_m


@dataclass(frozen=True, eq=False)
class Layout:
    """Positions are those of a typical right hand. A model without a mesh has no vertices and no faces."""

    joint_names: tuple[str, ...]
    joint_parents: tuple[int, ...]  # -1 for the root
    upright: tuple[int, int]  # two joints of the palm: the second lies towards the fingers
    joints_m: Floats  # (J, 3)
    vertices_m: Floats = field(default_factory=lambda: np.zeros((0, 3), np.float32))
    faces: Integers = field(default_factory=lambda: np.zeros((0, 3), np.int32))  # anticlockwise from outside

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Layout":
        points = (np.array(stored[key], np.float32).reshape(-1, 3) for key in ("joints_m", "vertices_m"))
        names, parents, upright = (tuple(stored[key]) for key in ("joint_names", "joint_parents", "upright"))
        joints_m, vertices_m = points
        return cls(names, parents, upright, joints_m, vertices_m, np.array(stored["faces"], np.int32).reshape(-1, 3))

    def stored(self) -> dict[str, Any]:
        """Plain lists, for a manifest or a checkpoint."""
        points = {key: getattr(self, key).astype(float).round(6).ravel().tolist() for key in ("joints_m", "vertices_m")}
        lists = {key: list(getattr(self, key)) for key in ("joint_names", "joint_parents", "upright")}
        return {**lists, **points, "faces": self.faces.ravel().tolist()}

    @cached_property
    def has_own_joints(self) -> bool:
        """Whether the hand model, and so OpenXR's joints and the gestures, can be placed on these joints."""
        return self.joint_names == JOINT_NAMES

    @cached_property
    def has_own_mesh(self) -> bool:
        return self.has_own_joints and np.array_equal(self.faces, template().faces)

    @cached_property
    def palm(self) -> Integers:
        """The root, and the joints that hang from it."""
        return np.flatnonzero([parent < 0 or self.joint_parents[parent] < 0 for parent in self.joint_parents])

    @cached_property
    def bones(self) -> tuple[Integers, float]:
        """For kernels: each joint's parent, and the length of all the typical hand's bones in metres."""
        parents = np.array(self.joint_parents)
        return parents, skeleton_length_m(self.joints_m.astype(float), parents)

    def size(self, joints_m: Floats) -> float:
        """A hand's size, as a multiple of the typical one's."""
        parents, typical_m = self.bones
        return skeleton_length_m(np.ascontiguousarray(joints_m, float), parents) / typical_m

    def down(self, joints_m: Floats) -> Floats:
        """From the fingers towards the wrist."""
        direction: Floats = joints_m[self.upright[0]] - joints_m[self.upright[1]]
        return direction

    def to_bones(self, points_m: Floats) -> tuple[Floats, Floats]:
        """Each point's distance to the bone that ends in each joint, and its place along it from 0 to 1: (J, N)."""
        starts = self.joints_m[[joint if above < 0 else above for joint, above in enumerate(self.joint_parents)], None]
        bones, offsets = self.joints_m[:, None] - starts, points_m - starts
        along = ((offsets * bones).sum(-1) / ((bones * bones).sum(-1) + 1e-12)).clip(0, 1)
        return np.linalg.norm(offsets - along[..., None] * bones, axis=-1), along

    @cached_property
    def edges(self) -> Integers:
        """(3 F, 2): each triangle's, in its direction."""
        return np.stack([self.faces, np.roll(self.faces, -1, axis=1)], -1).reshape(-1, 2)

    @cached_property
    def open_edges(self) -> Integers:
        """(E, 2): those around the wrist, where the mesh is open."""
        forward, backward = (self.edges.astype(np.int64) @ order for order in ((2**32, 1), (1, 2**32)))
        return self.edges[~np.isin(forward, backward)]

    @cached_property
    def spread(self) -> Integers:
        """All vertices, in an order whose every start covers the mesh evenly."""
        return farthest_first(self.vertices_m, len(self.vertices_m))


@cache
def own_layout() -> Layout:
    rest = template()
    mesh = rest.vertices[: rest.hand_vertex_count], rest.faces
    return Layout(JOINT_NAMES, tuple(JOINT_PARENTS.tolist()), (0, 9), rest.points[JOINT_POINTS], *mesh)
