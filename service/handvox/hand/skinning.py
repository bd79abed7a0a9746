"""Linear blend skinning of the template."""

from functools import cache

import numpy as np

from handvox.hand.template import template
from handvox.numerics.arrays import Floats, Integers, kernel


@cache
def _influences() -> tuple[Integers, Integers, Floats]:
    """The skin weights that are not zero: where each vertex's begin, their bones, and the weights."""
    weights = template().weights
    vertices, bones = np.nonzero(weights)
    return (
        np.searchsorted(vertices, np.arange(len(weights) + 1)).astype(np.uint32),
        bones.astype(np.uint8),
        weights[vertices, bones],
    )


def skin_hands(skinning: Floats, shape: Floats, *, forearm: bool = False, flesh_m: Floats | None = None) -> Floats:
    """Vertices (N, V, 3), from the bones' transforms (N, 21, 3, 4) and the shape components (N, 10).

    `flesh_m` (V, 3) is added to the template at rest.
    """
    rest = template()
    vertices = rest.vertices if flesh_m is None else (rest.vertices + flesh_m).astype(np.float32)
    count = len(vertices) if forearm else rest.hand_vertex_count
    return _skinned(vertices, rest.shape_vertices, *_influences(), skinning, np.ascontiguousarray(shape, float), count)


@kernel
def _skinned(
    vertices: Floats,
    shape_vertices: Floats,
    starts: Integers,
    bones: Integers,
    weights: Floats,
    skinning: Floats,
    shape: Floats,
    count: int,
) -> Floats:
    out = np.empty((len(skinning), count, 3))
    for hand in range(len(skinning)):
        rest = vertices.reshape(-1)[: 3 * count].copy()
        for component in range(len(shape_vertices)):
            change, amount = shape_vertices[component].reshape(-1), np.float32(shape[hand, component])
            for i in range(len(rest)):
                rest[i] += amount * change[i]
        for vertex in range(count):
            x, y, z, a, b, c = rest[3 * vertex], rest[3 * vertex + 1], rest[3 * vertex + 2], 0.0, 0.0, 0.0
            for k in range(starts[vertex], starts[vertex + 1]):
                m, weight = skinning[hand, bones[k]], weights[k]
                a += weight * (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3])
                b += weight * (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3])
                c += weight * (m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3])
            out[hand, vertex, 0], out[hand, vertex, 1], out[hand, vertex, 2] = a, b, c
    return out
