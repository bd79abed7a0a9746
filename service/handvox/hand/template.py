"""The baked right hand and forearm at rest, in metres, in the palm's axes."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from handvox.numerics.arrays import Floats, Integers, kernel, unit


def vertex_normals(vertices: Floats, faces: Integers) -> Floats:
    sums = np.zeros(vertices.shape, np.float32)
    _add_areas(np.ascontiguousarray(vertices, np.float32), np.ascontiguousarray(faces, np.int32), sums)
    return unit(sums)


@kernel
def _add_areas(vertices: Floats, faces: Integers, sums: Floats) -> None:
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            area = (vertices[b, j] - vertices[a, j]) * (vertices[c, k] - vertices[a, k])
            area -= (vertices[b, k] - vertices[a, k]) * (vertices[c, j] - vertices[a, j])
            for corner in (a, b, c):
                sums[corner, i] += area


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
