"""The voxels inside a hand's mesh (HandVoxNet++, section 4.2)."""

import numpy as np

from handvox.hand.layout import Layout
from handvox.numerics.arrays import Array, Floats, Integers, kernel

SHAPE_GRID = 64


def hand_occupancy(vertices: Floats, layout: Layout) -> Array:
    """A right hand's vertices (V, 3) in cube coordinates to (z, y, x) booleans, with the wrist closed."""
    edges = layout.open_edges
    closed = np.vstack([vertices, vertices[edges[:, 0]].sum(0) / max(len(edges), 1)])
    lid = np.c_[edges[:, ::-1], np.full(len(edges), len(vertices))]
    return mesh_occupancy(closed, np.vstack([layout.faces, lid]))


def mesh_occupancy(vertices: Floats, faces: Integers) -> Array:
    """Which voxel centres lie inside a closed mesh whose triangles face outward. Overlaps count as inside."""
    # The odd shift keeps a vertex on round coordinates from landing on a column, where two triangles would count.
    cells = (vertices.astype(np.float64) + 1) * (SHAPE_GRID / 2) - 0.5 + (1.3e-7, 2.9e-7, 0)
    return _winding_numbers(cells, faces) > 0


@kernel
def _winding_numbers(cells: Floats, faces: Integers) -> Array:
    last = SHAPE_GRID - 1
    out = np.zeros((SHAPE_GRID, SHAPE_GRID, SHAPE_GRID), np.int8)
    for face in faces:
        a, b, c = cells[face[0]], cells[face[1]], cells[face[2]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        for y in range(max(int(np.ceil(min(a[1], b[1], c[1]))), 0), min(int(max(a[1], b[1], c[1])), last) + 1):
            for x in range(max(int(np.ceil(min(a[0], b[0], c[0]))), 0), min(int(max(a[0], b[0], c[0])), last) + 1):
                u = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area
                v = ((b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])) / area
                if u >= 0 and v >= 0 and u + v <= 1:
                    z = max(int(np.ceil(a[2] + u * (b[2] - a[2]) + v * (c[2] - a[2]))), 0)
                    if z <= last:
                        out[z, y, x] += 1 if area < 0 else -1
    layers = out.reshape(SHAPE_GRID, -1)
    for z in range(1, SHAPE_GRID):
        for i in range(layers.shape[1]):
            layers[z, i] += layers[z - 1, i]
    return out


@kernel
def skin_points(logits: Floats) -> Floats:
    """Where an occupancy's logits (z, y, x) cross zero between two voxels: (N, 3) in cube coordinates."""
    found = []
    for z in range(SHAPE_GRID - 1):
        for y in range(SHAPE_GRID - 1):
            for x in range(SHAPE_GRID - 1):
                here = logits[z, y, x]
                for axis, there in enumerate((logits[z, y, x + 1], logits[z, y + 1, x], logits[z + 1, y, x])):
                    if (here > 0) != (there > 0):
                        share = float(np.tanh(here / 2) / (np.tanh(here / 2) - np.tanh(there / 2)))
                        found.append((x + share * (axis == 0), y + share * (axis == 1), z + share * (axis == 2)))
    out = np.empty((len(found), 3), np.float32)
    for index, cell in enumerate(found):
        for axis in range(3):
            out[index, axis] = (cell[axis] + 0.5) * (2 / SHAPE_GRID) - 1
    return out
