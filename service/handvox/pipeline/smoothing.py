"""One Euro smoothing (Casiez, Roussel and Vogel, 2012) of a whole hand."""

import math

import numpy as np

from handvox.arrays import Floats
from handvox.pipeline.outputs import Geometry

_STILL_CUTOFF_HZ = 0.8
_HZ_PER_M_S = 260.0
_SPEED_CUTOFF_HZ = 1.2
_NOISE_SHARE = 0.8  # of the expected error a second: the speed that sensor noise alone gives a whole hand


def _share(cutoff_hz: float, seconds: float) -> float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * seconds))


class Smoother:
    """The fastest joint sets one cutoff for joints, rotations and vertices, so the mesh stays on its joints."""

    def __init__(self, first: Geometry) -> None:
        self._smooth, self._last_m = first, first.points_m
        self._velocities: Floats = np.zeros_like(first.points_m)

    def __call__(self, raw: Geometry, error_m: float, seconds: float) -> Geometry:
        self._velocities += _share(_SPEED_CUTOFF_HZ, seconds) * (
            (raw.points_m - self._last_m) / seconds - self._velocities
        )
        fastest = math.sqrt(np.square(self._velocities).sum(1).max())
        whole = math.hypot(*self._velocities.mean(0))
        speed = max(fastest - 5 * _NOISE_SHARE * error_m, whole - _NOISE_SHARE * error_m, 0)
        share, old = _share(_STILL_CUTOFF_HZ + _HZ_PER_M_S * speed, seconds), self._smooth

        def blend(before: Floats, now: Floats) -> Floats:
            return before + share * (now - before)

        def if_kept(before: Floats | None, now: Floats | None) -> Floats | None:
            return now if before is None or now is None or len(before) != len(now) else blend(before, now)

        self._smooth = Geometry(
            blend(old.points_m, raw.points_m),
            blend(old.bone_axes, raw.bone_axes),
            if_kept(old.vertices_m, raw.vertices_m),
            if_kept(old.cloud_m, raw.cloud_m),
        )
        self._last_m = raw.points_m
        return self._smooth
