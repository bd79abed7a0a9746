"""Names for the kinds of array that pass between modules, and the one way that kernels are compiled."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Array = NDArray[Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# All of fast math, less the promise that no value is NaN or infinite: frames hold both.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: _Function) -> _Function:
    """Compile with Numba on first use, cache the code on disk, and release the GIL while it runs."""
    from numba import njit

    return cast("_Function", njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def unit(vectors: Floats) -> Floats:
    """Each vector along the last axis, at length 1."""
    scaled: Floats = vectors / np.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-24)
    return scaled


def cross(a: Floats, b: Floats) -> Floats:
    """The cross product of two single vectors, at a tenth of `np.cross`'s overhead."""
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def determinant(matrix: Floats) -> float:
    """Of a 3 x 3 matrix, at a tenth of `np.linalg.det`'s overhead."""
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()
    return float(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))


def axes_from(y: Floats, z_hint: Floats) -> Floats:
    """Right-handed unit axes as columns: y as given, and z as near to the hint as it can be."""
    x = cross(y, z_hint)
    if not x.any():
        y = y if y.any() else np.array([0.0, 1.0, 0.0])
        x = cross(y, np.eye(3)[np.abs(y).argmin()])
    x, y = x / math.hypot(*x.tolist()), y / math.hypot(*y.tolist())
    return np.array([x, y, cross(x, y)]).T
