"""A z-buffer rasterizer."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Array, Floats, Integers, kernel
from handvox_models.synthesis.meshes import Mesh

_NEAR_M = 0.04


def rasterize(meshes: Iterable[Mesh], pinhole: Pinhole, width: int, height: int) -> tuple[Floats, Array]:
    """Exact depth (H, W) in float32 metres, 0 where nothing is seen, and the label of each pixel's mesh."""
    return _rasterize(((mesh, mesh.label) for mesh in meshes), 0, pinhole, np.zeros((height, width), np.uint8))


def rasterize_faces(meshes: Sequence[Mesh], pinhole: Pinhole, width: int, height: int) -> tuple[Floats, Array]:
    """The same depth, and each pixel's triangle, counted through all the meshes."""
    firsts = accumulate((len(mesh.faces) for mesh in meshes), initial=0)
    return _rasterize(zip(meshes, firsts, strict=False), 1, pinhole, np.zeros((height, width), np.int32))


def _rasterize(
    meshes: Iterable[tuple[Mesh, int]], per_face: int, pinhole: Pinhole, labels: Array
) -> tuple[Floats, Array]:
    inverse_z = np.zeros(labels.shape, np.float32)
    intrinsics = (float(pinhole.fx), float(pinhole.fy), float(pinhole.cx), float(pinhole.cy))
    for mesh, label in meshes:
        _draw(mesh.vertices_m, mesh.faces, mesh.mirrored, label, per_face, intrinsics, inverse_z, labels)
    return np.divide(1, inverse_z, out=inverse_z, where=inverse_z > 0), labels


@kernel
def _draw(
    vertices: Floats,
    faces: Integers,
    mirrored: bool,
    label: int,
    per_face: int,
    intrinsics: tuple[float, float, float, float],
    inverse_z: Floats,
    labels: Array,
) -> None:
    """Works in homogeneous pixels, so a triangle that reaches behind the camera needs no clipping."""
    fx, fy, cx, cy = intrinsics
    height, width = inverse_z.shape
    seen = np.empty((len(vertices), 5))
    for i in range(len(vertices)):
        z = float(vertices[i, 2])
        x, y = vertices[i, 0] * fx + cx * z, vertices[i, 1] * fy + cy * z
        seen[i, 0], seen[i, 1], seen[i, 2], seen[i, 3], seen[i, 4] = x, y, z, x / z, y / z
    edges = np.empty((3, 3))
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 2 if mirrored else 1], faces[f, 1 if mirrored else 2]
        if max(seen[a, 2], seen[b, 2], seen[c, 2]) < _NEAR_M:
            continue
        left, right, top, bottom = 0.0, width - 1.0, 0.0, height - 1.0
        if min(seen[a, 2], seen[b, 2], seen[c, 2]) > 1e-3:
            left = max(left, np.ceil(min(seen[a, 3], seen[b, 3], seen[c, 3])))
            right = min(right, np.floor(max(seen[a, 3], seen[b, 3], seen[c, 3])))
            top = max(top, np.ceil(min(seen[a, 4], seen[b, 4], seen[c, 4])))
            bottom = min(bottom, np.floor(max(seen[a, 4], seen[b, 4], seen[c, 4])))
            if left > right or top > bottom:
                continue
        for e, (p, q) in enumerate(((b, c), (c, a), (a, b))):
            edges[e, 0] = seen[p, 2] * seen[q, 1] - seen[p, 1] * seen[q, 2]
            edges[e, 1] = seen[p, 0] * seen[q, 2] - seen[p, 2] * seen[q, 0]
            edges[e, 2] = seen[p, 1] * seen[q, 0] - seen[p, 0] * seen[q, 1]
        volume = edges[0, 0] * seen[a, 0] + edges[0, 1] * seen[a, 1] + edges[0, 2] * seen[a, 2]
        if volume <= 1e-12:
            continue
        slope = (edges[0, 0] + edges[1, 0] + edges[2, 0]) / volume
        for row in range(int(top), int(bottom) + 1):
            first, last, offset = left, right, 0.0
            for e in range(3):
                at_zero = edges[e, 1] * row + edges[e, 2]
                offset += at_zero / volume
                if edges[e, 0] > 0:
                    first = max(first, np.ceil(-at_zero / edges[e, 0] - 1e-7))
                elif edges[e, 0] < 0:
                    last = min(last, np.floor(-at_zero / edges[e, 0] + 1e-7))
                elif at_zero < 0:
                    last = -1.0
            if first <= last:
                for column in range(int(first), int(last) + 1):
                    value = offset + slope * column
                    if inverse_z[row, column] < value < 1 / _NEAR_M:
                        inverse_z[row, column], labels[row, column] = value, label + f * per_face
