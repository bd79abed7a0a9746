"""What depth gives the fit: joints at a likely size, and the readings around them."""

import math
from collections.abc import Sequence

import numpy as np

from handvox.frames.pinhole import DepthImage
from handvox.hand.layout import skeleton_length_m
from handvox.numerics.arrays import Floats, Integers, kernel

_MARGIN_M, _FINEST_M = 0.035, 0.0015  # of the window of readings around the joints
# Measured on rendered hands. A soft-argmax pulls doubtful joints inward: past an expected error, the log of the
# hand's size falls by so much a metre. At the last error, the reading says as much of the size as the usual size does.
_UNBIASED_ERROR_M, _SHRINKAGE_PER_M, _HALF_TRUSTED_ERROR_M = 0.0045, 10.0, 0.013
_USUAL_LOG_SIZE, _LEAST_LOG_SIZE = -0.055, math.log(0.66)


@kernel
def at_likely_size(joints_m: Floats, errors_m: Floats, parents: Integers, typical_m: float) -> Floats:
    """Hands (N, J, 3), each scaled about its centre. The more doubtful one is, the nearer to the usual size."""
    scaled_m = np.empty(joints_m.shape)
    for hand in range(len(joints_m)):
        error_m, measured = (
            errors_m[hand].mean(),
            math.log(skeleton_length_m(joints_m[hand], parents) / typical_m + 1e-3),
        )
        unbiased = measured + _SHRINKAGE_PER_M * max(error_m - _UNBIASED_ERROR_M, 0)
        # A hand that is smaller than a child's has shrunk by more than its error explains, so that error is larger.
        error_m += max(_LEAST_LOG_SIZE - measured, 0) / _SHRINKAGE_PER_M
        trust = 1 / (1 + (error_m / _HALF_TRUSTED_ERROR_M) ** 2)
        scale = math.exp(trust * unbiased + (1 - trust) * _USUAL_LOG_SIZE - measured)
        for i in range(3):
            centre_m = joints_m[hand, :, i].mean()
            for joint in range(len(parents)):
                scaled_m[hand, joint, i] = centre_m + scale * (joints_m[hand, joint, i] - centre_m)
    return scaled_m


def readings_around(images: Sequence[DepthImage], joints_m: Floats) -> tuple[Floats, Floats]:
    """`FitTerms`' readings and windows, for hands (N, J, 3). They are thinned where pixels are very fine."""
    windows = np.array([(*depth.values.shape, *depth.pinhole.values, depth.unit_m, depth.limit) for depth in images])
    edges = _windows(joints_m, windows).tolist()
    parts = [
        depth.values[top:bottom:step, left:right:step]
        for depth, (top, bottom, left, right, step) in zip(images, edges, strict=True)
    ]
    return np.concatenate(parts, axis=None, dtype=np.float32), windows


@kernel
def _windows(joints_m: Floats, windows: Floats) -> Integers:
    """Each hand's top, bottom, left, right and stride. `windows` come as whole frames, and are cut down to these."""
    edges = np.empty((len(windows), 5), np.int64)
    for hand, own in enumerate(windows):
        per_metre = min(own[2], own[3]) / max(joints_m[hand, 9, 2], 0.05)
        stride = edges[hand, 4] = max(int(per_metre * _FINEST_M), 1)
        for axis in range(2):
            low, high, size = np.inf, -np.inf, own[1 - axis]
            for joint in joints_m[hand]:
                pixel = joint[axis] / max(joint[2], 1e-3) * own[2 + axis] + own[4 + axis]
                low, high = min(low, pixel - per_metre * _MARGIN_M), max(high, pixel + per_metre * _MARGIN_M)
            start = int(min(max(low, 0), size)) // stride * stride
            end = int(min(max(high, start), size))
            edges[hand, 2 - 2 * axis], edges[hand, 3 - 2 * axis] = start, end
            own[1 - axis] = (end - start + stride - 1) // stride
            own[2 + axis], own[4 + axis] = own[2 + axis] / stride, (own[4 + axis] - start) / stride
    return edges
