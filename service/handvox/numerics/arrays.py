"""Names for the kinds of array that pass between modules, and the one way that kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Array = NDArray[Any]


# All of fast math, less the promise that no value is NaN or infinite: frames hold both.
# Reassociation still folds np.isfinite to true, so kernels use comparisons or np.isnan.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile with Numba on first use, cache the code on disk if it can, and release the GIL while it runs."""
    from numba import njit

    options |= {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = njit(function, **options)
    with suppress(RuntimeError, AttributeError):  # there is no folder to write to, or compiling is turned off
        compiled.enable_caching()
    return cast("Function", compiled)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that only other kernels may call, and that makes no array.

    It counts no references, which is slow in a tight loop, and has no entry from Python, which is slow to compile.
    """
    return kernel(function, _nrt=False, no_cpython_wrapper=True)


def inlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that is compiled as a part of its caller. Otherwise it, and all that it calls, is compiled twice."""
    return kernel(function, inline="always")


def read_only(array: Array) -> Array:
    """To Numba, writable arrays are another type, for which it would compile each kernel again."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def unit(vectors: Floats) -> Floats:
    """Each vector along the last axis, at length 1."""
    scaled: Floats = vectors / np.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-24)
    return scaled


def rotation_matrices(quaternions: Floats) -> Floats:
    """(..., 4) as x, y, z, w to (..., 3, 3)."""
    vector, w = quaternions[..., None, :3], quaternions[..., None, 3:]
    twice = 2 * np.cross(vector, np.eye(3))
    rows: Floats = np.eye(3) + w * twice + np.cross(vector, twice)
    return rows.swapaxes(-1, -2)


def determinant(matrix: Floats) -> float:
    """Of a 3 x 3 matrix, at a tenth of `np.linalg.det`'s overhead."""
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()
    return float(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))
