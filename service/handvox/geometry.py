"""Moving points between spaces, and choosing among them."""

import numpy as np

from handvox.arrays import Floats, Integers, kernel

_RUN = 1024


def transformed(points: Floats, matrix: Floats, shift: Floats) -> Floats:
    """`points @ matrix.T + shift` in float64, for points (..., 3). NumPy is slow on rows of three."""
    flat = np.ascontiguousarray(points, float).reshape(-1, 3)
    return _transformed(flat, np.ascontiguousarray(matrix, float), np.ascontiguousarray(shift, float)).reshape(
        points.shape
    )


@kernel
def _transformed(points: Floats, matrix: Floats, shift: Floats) -> Floats:
    out = np.empty_like(points)
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        for i in range(3):
            out[row, i] = matrix[i, 0] * x + matrix[i, 1] * y + matrix[i, 2] * z + shift[i]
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
    return _farthest_first(np.ascontiguousarray(points.T, np.float32), min(count, len(points)))


@kernel
def _farthest_first(points: Floats, count: int) -> Integers:
    chosen, nearest = np.zeros(count, np.int64), np.full(points.shape[1], np.inf, np.float32)
    ranks = nearest.view(np.int32)  # in the same order, and a maximum of integers vectorizes
    for k in range(1, count):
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
        chosen[k] = best_start + ranks[best_start : best_start + _RUN].argmax()
    return chosen
