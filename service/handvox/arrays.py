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
# Reassociation still folds np.isfinite to true, so kernels use comparisons or np.isnan.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: _Function) -> _Function:
    """Compile with Numba on first use, cache the code on disk, and release the GIL while it runs."""
    from numba import njit

    return cast("_Function", njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def read_only(array: Array) -> Array:
    """To Numba, writable arrays are another type, for which it would compile each kernel again."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def unit(vectors: Floats) -> Floats:
    """Each vector along the last axis, at length 1."""
    scaled: Floats = vectors / np.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-24)
    return scaled


def centre_of(points: Floats) -> Floats:
    """The mean of points (N, 3), at a third of `mean`'s overhead."""
    total: Floats = np.add.reduce(points)
    return total / len(points)


def determinant(matrix: Floats) -> float:
    """Of a 3 x 3 matrix, at a tenth of `np.linalg.det`'s overhead."""
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()
    return float(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))


_Triple = tuple[float, float, float]


def _cross(a: _Triple, b: _Triple) -> _Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _unit(vector: _Triple, otherwise: _Triple) -> _Triple:
    length = math.hypot(*vector)
    return (vector[0] / length, vector[1] / length, vector[2] / length) if length > 1e-12 else otherwise


def axes_from(y: Floats, z_hint: Floats) -> Floats:
    """Right-handed unit axes as columns: y as given, and z as near to the hint as it can be.

    In plain floats, since NumPy's overhead on three numbers is ten times the work.
    """
    along = _unit(tuple(y.tolist()), (0, 1, 0))
    across = _unit(_cross(along, tuple(z_hint.tolist())), _unit((along[1], -along[0], 0), (1, 0, 0)))
    return np.array(list(zip(across, along, _cross(across, along), strict=True)), float)
