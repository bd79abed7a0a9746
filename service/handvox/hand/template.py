"""The baked right hand and forearm at rest, in metres, in the palm's axes."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from handvox.arrays import Floats, Integers, unit


def vertex_normals(vertices: Floats, faces: Integers) -> Floats:
    a, b, c = vertices[faces].swapaxes(0, 1)
    sums = np.zeros_like(vertices)
    for axis, areas in enumerate(np.cross(b - a, c - a).T):
        sums[:, axis] = np.bincount(faces.ravel(), areas.repeat(3), len(vertices))
    return unit(sums)


@dataclass(frozen=True, eq=False)
class Template:
    vertices: Floats  # (V, 3): the hand's first, then the forearm's
    points: Floats  # (26, 3)
    shape_vertices: Floats  # (10, V, 3): one standard deviation of each shape component
    shape_points: Floats  # (10, 26, 3)
    bone_axes: Floats  # (21, 3, 3): each bone's axes at rest, as columns
    neutral_axes: Floats  # (21, 3, 3): each bone's axes in its parent's, when its angles are zero
    weights: Floats  # (V, 21)
    faces: Integers  # (F, 3): the hand's triangles, anticlockwise from outside
    forearm_faces: Integers
    face_uvs: Floats  # (F, 3, 2)
    hand_vertex_count: int

    @cached_property
    def normals(self) -> Floats:
        """(V, 3), outward."""
        return vertex_normals(self.vertices, np.vstack([self.faces, self.forearm_faces]))


@cache
def template() -> Template:
    with (files("handvox.hand") / "template.npz").open("rb") as file, np.load(file) as baked:
        return Template(**{**baked, "hand_vertex_count": int(baked["hand_vertex_count"])})
