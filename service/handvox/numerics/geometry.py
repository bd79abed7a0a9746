"""Moving points between spaces, and choosing among them."""

import numpy as np

from handvox.numerics.arrays import Floats, Integers, inner_kernel, kernel

_RUN = 1024
_Triple = tuple[float, float, float]


def affine(points: Floats, matrices: Floats) -> Floats:
    """N sets of points (N, P, 3), each moved by its own matrix (N, 3, 4), in float64."""
    return _affine(np.ascontiguousarray(points, float), matrices)


@kernel
def _affine(points: Floats, matrices: Floats) -> Floats:
    out = np.empty_like(points)
    for index in range(len(points)):
        matrix = matrices[index]
        for row in range(points.shape[1]):
            x, y, z = points[index, row, 0], points[index, row, 1], points[index, row, 2]
            for i in range(3):
                out[index, row, i] = matrix[i, 0] * x + matrix[i, 1] * y + matrix[i, 2] * z + matrix[i, 3]
    return out


@kernel
def inverted(matrices: Floats) -> Floats:
    """The inverses of matrices (N, 3, 4) that turn, mirror, shift, and scale all axes alike."""
    out = np.zeros(matrices.shape)
    for index, matrix in enumerate(matrices):
        for i in range(3):
            squared_scale = matrix[0, i] ** 2 + matrix[1, i] ** 2 + matrix[2, i] ** 2
            for j in range(3):
                out[index, i, j] = matrix[j, i] / squared_scale
                out[index, i, 3] -= out[index, i, j] * matrix[j, 3]
    return out


def best_similarity(points: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The scaled rotation (3, 3) and the shift that take `points` (N, 3) nearest to `targets`, without mirroring."""
    centred = points - points.mean(0)
    left, singular, right = np.linalg.svd((targets - targets.mean(0)).T @ centred)
    signs = np.array([1, 1, np.copysign(1, np.linalg.det(left @ right))])
    matrix = (left * signs) @ right * (singular @ signs / max(np.square(centred).sum(), 1e-24))
    return matrix, targets.mean(0) - matrix @ points.mean(0)


def farthest_first(points: Floats, count: int) -> Integers:
    """The indices of `count` evenly spread points of (N, 3): each is the farthest from those before it."""
    chosen, nearest = np.zeros(min(count, len(points)), np.int64), np.full(len(points), np.inf, np.float32)
    ranks = nearest.view(np.int32)  # in the same order, and a maximum of integers vectorizes
    _choose_farthest(np.ascontiguousarray(points.T, np.float32), nearest, ranks, chosen)
    return chosen


@kernel
def _choose_farthest(points: Floats, nearest: Floats, ranks: Integers, chosen: Integers) -> None:
    for k in range(1, len(chosen)):
        x, y, z = points[0, chosen[k - 1]], points[1, chosen[k - 1]], points[2, chosen[k - 1]]
        nearest[chosen[k - 1]], best, best_start = -1, np.int32(-(2**31)), 0
        for start in range(0, len(nearest), _RUN):
            own, own_ranks = nearest[start : start + _RUN], ranks[start : start + _RUN]
            xs, ys, zs, most = points[0, start:], points[1, start:], points[2, start:], best
            for i in range(len(own)):
                own[i] = min(own[i], (xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2)
            for i in range(len(own)):
                most = max(most, own_ranks[i])
            if most > best:
                best, best_start = most, start
        chosen[k] = best_start
        while ranks[chosen[k]] < best:
            chosen[k] += 1


def axes_from(y: Floats, z_hint: Floats) -> Floats:
    """Right-handed unit axes as columns: y as given, and z as near to the hint as it can be."""
    return unit_axes(np.array(y, float), np.array(z_hint, float))


@kernel
def unit_axes(y: Floats, z_hint: Floats) -> Floats:
    """`axes_from`, for kernels."""
    along = _unit((y[0], y[1], y[2]), (0.0, 1.0, 0.0))
    across = _unit(_cross(along, (z_hint[0], z_hint[1], z_hint[2])), _unit((along[1], -along[0], 0.0), (1.0, 0.0, 0.0)))
    third, axes = _cross(across, along), np.empty((3, 3))
    for i in range(3):
        axes[i, 0], axes[i, 1], axes[i, 2] = across[i], along[i], third[i]
    return axes


@inner_kernel
def _cross(a: _Triple, b: _Triple) -> _Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner_kernel
def _unit(vector: _Triple, otherwise: _Triple) -> _Triple:
    length = (vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2) ** 0.5
    return (vector[0] / length, vector[1] / length, vector[2] / length) if length > 1e-12 else otherwise
