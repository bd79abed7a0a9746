"""Moving points between spaces."""

import numpy as np

from handvox.arrays import Floats, kernel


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
