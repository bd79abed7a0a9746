"""NRGA (Ali et al., 2018) and NRGA++ (section 4.3.2): the occupancy's skin attracts the surface by gravity.

Overlapping regions of the surface each move rigidly, and a point goes where its regions agree. NRGA has a region for
each vertex. NRGA++ has one for each joint, and only a sample of the vertices feels the pull. Lengths are in cube
coordinates, in which a voxel is 1/32 and a finger about 0.14 wide.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from handvox.hand.layout import Layout
from handvox.numerics.arrays import Floats, Integers, kernel
from handvox.voxels.occupancy import skin_points

_DAMPING = 0.8


@dataclass(frozen=True)
class Gravity:
    """Tuned on synthetic hands."""

    iterations: int
    strength: float  # G times the square of the time step
    softening: float  # epsilon
    nearest: int  # attractors that each of a region's points adds to it
    renewal: int  # iterations for which a choice of attractors holds


POINTWISE = Gravity(20, 0.002, 0.03, 3, 5)
SEGMENTWISE = Gravity(15, 0.006, 0.05, 2, 5)
REGION_VERTICES, SAMPLED_VERTICES, SEGMENT_BLUR = 64, 480, 0.012


@dataclass(frozen=True, eq=False)
class _Regions:
    pulled: Integers  # the vertices that feel gravity
    shares: Floats  # (regions, V): how far each vertex follows each region; columns sum to 1


@lru_cache(maxsize=4)
def _neighbourhoods(layout: Layout) -> _Regions:
    rest, shares = layout.vertices_m, np.zeros((len(layout.vertices_m),) * 2, np.float32)
    np.put_along_axis(shares, _nearest(_rows(rest), _rows(rest), min(REGION_VERTICES, len(rest))), 1, axis=1)
    return _Regions(np.arange(len(rest)), shares / shares.sum(0))


@lru_cache(maxsize=4)
def _segments(layout: Layout) -> _Regions:
    """A joint's segment is the skin near the bone that ends in it, and fades out over its neighbours."""
    apart_m = layout.to_bones(layout.vertices_m)[0]
    shares = np.maximum(1 - (apart_m - apart_m.min(0)) / SEGMENT_BLUR, 0).astype(np.float32) ** 2
    return _Regions(layout.spread[:SAMPLED_VERTICES], shares / shares.sum(0))


def nrga(surface: Floats, occupancy_logits: Floats, layout: Layout) -> Floats:
    return _register(surface, occupancy_logits, _neighbourhoods(layout), POINTWISE)


def nrga_by_segments(surface: Floats, occupancy_logits: Floats, layout: Layout) -> Floats:
    """NRGA++."""
    return _register(surface, occupancy_logits, _segments(layout), SEGMENTWISE)


def _rows(points: Floats) -> Floats:
    return np.array(points.T, np.float32, order="C")


def _register(surface: Floats, occupancy_logits: Floats, regions: _Regions, gravity: Gravity) -> Floats:
    reference, points = _rows(skin_points(occupancy_logits)), _rows(surface)
    if reference.shape[1] < gravity.nearest:
        return surface
    starts, members, shares, feels = _sparse(regions)
    velocities, nearest = np.zeros_like(points), np.zeros((len(surface), gravity.nearest), np.int64)
    for _ in range(gravity.iterations // gravity.renewal):
        nearest[regions.pulled] = _nearest(_rows(points.T[regions.pulled]), reference, gravity.nearest)
        pull = gravity.renewal, gravity.strength, gravity.softening
        _simulate(points, velocities, reference, nearest, starts, members, shares, feels, *pull)
    return points.T


@lru_cache(maxsize=8)
def _sparse(regions: _Regions) -> tuple[Integers, Integers, Floats, Integers]:
    """Each region's first row; and for each row a vertex, its share, and whether it feels gravity."""
    owners, members = np.nonzero(regions.shares)
    starts = np.searchsorted(owners, np.arange(len(regions.shares) + 1))
    return starts, members.copy(), regions.shares[owners, members], np.isin(members, regions.pulled).astype(int)


@kernel
def _nearest(points: Floats, others: Floats, count: int) -> Integers:
    """For each of `points` (3, N), the `count` nearest of `others` (3, M)."""
    out, squares = np.zeros((points.shape[1], count), np.int64), np.empty(others.shape[1], np.float32)
    xs, ys, zs, best = others[0], others[1], others[2], np.empty(count, np.float32)
    for point, chosen in enumerate(out):
        x, y, z = points[0, point], points[1, point], points[2, point]
        for i in range(len(squares)):
            squares[i] = (xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2
        best[:] = np.inf
        for i in range(len(squares)):
            if squares[i] < best[count - 1]:
                place = count - 1
                while place > 0 and best[place - 1] > squares[i]:
                    best[place], chosen[place], place = best[place - 1], chosen[place - 1], place - 1
                best[place], chosen[place] = squares[i], i
    return out


@kernel
def _pull(attractors: Floats, count: int, x: float, y: float, z: float, softening: float) -> tuple[float, float, float]:
    """The sum of m (a - y) / (|a - y|^2 + epsilon^2)^1.5 over the first `count` attractors (4, M): a, then m."""
    xs, ys, zs, soft = attractors[0], attractors[1], attractors[2], np.float32(softening**2)
    masses = attractors[3]
    ax = ay = az = np.float32(0)
    for i in range(count):
        dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
        square = dx * dx + dy * dy + dz * dz + soft
        scale = masses[i] / (square * math.sqrt(square))
        ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
    return float(ax), float(ay), float(az)


@kernel
def _rigid_step(sums: Floats, out: Floats) -> None:
    """The centre, shift and small turn that best explain some points' moves, into the rows of `out`.

    `sums` (4, 7) are of (1, y) times (1, y, move). Steps are tiny, so the turn is linearized, and needs no SVD.
    """
    centre, shift, turn = out[0], out[1], out[2]
    for i in range(3):
        centre[i], shift[i] = sums[0, 1 + i] / sums[0, 0], sums[0, 4 + i] / sums[0, 0]
    for i in range(3):
        for j in range(6):
            sums[1 + i, 1 + j] -= centre[i] * sums[0, 1 + j]
    trace, turn[:] = sums[1, 1] + sums[2, 2] + sums[3, 3] + 1e-4 * sums[0, 0], 0
    for _ in range(6):  # Gauss-Seidel on the inertia tensor
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            torque = sums[1 + j, 4 + k] - sums[1 + k, 4 + j]
            coupled = sums[1 + i, 1 + j] * turn[j] + sums[1 + i, 1 + k] * turn[k]
            turn[i] = (torque + coupled) / (trace - sums[1 + i, 1 + i])


@kernel
def _simulate(
    points: Floats,
    velocities: Floats,
    reference: Floats,
    nearest: Integers,
    starts: Integers,
    members: Integers,
    shares: Floats,
    feels: Integers,
    iterations: int,
    strength: float,
    softening: float,
) -> None:
    """Move `points` (3, V) and their `velocities` in place."""
    attractors, taken_by = np.empty((4, reference.shape[1]), np.float32), np.empty(reference.shape[1], np.int64)
    places = np.empty_like(taken_by)
    moves, sums, terms, step = np.empty_like(points), np.empty((4, 7)), np.ones(7), np.empty((3, 3))
    for _ in range(iterations):
        moves[:], taken_by[:] = 0, -1
        for region in range(len(starts) - 1):
            rows, count, sums[:] = range(starts[region], starts[region + 1]), 0, 0
            for row in rows:
                for index in nearest[members[row], : nearest.shape[1] * feels[row]]:
                    if taken_by[index] != region:
                        for axis in range(3):
                            attractors[axis, count] = reference[axis, index]
                        taken_by[index], places[index], attractors[3, count], count = region, count, 0, count + 1
                    attractors[3, places[index]] += shares[row]  # or a region's fading rim would draw it outward
            if count == 0:
                continue
            scale = strength * softening / attractors[3, :count].sum()
            for row in rows:
                if feels[row]:
                    at = members[row]
                    pull = _pull(attractors, count, points[0, at], points[1, at], points[2, at], softening)
                    for axis in range(3):
                        terms[1 + axis] = points[axis, at]
                        terms[4 + axis] = velocities[axis, at] + pull[axis] * scale
                    for i in range(4):
                        for j in range(7):
                            sums[i, j] += shares[row] * terms[i] * terms[j]
            _rigid_step(sums, step)
            for row in rows:
                at = members[row]
                for i in range(3):
                    j, k = (i + 1) % 3, (i + 2) % 3
                    swing = step[2, j] * (points[k, at] - step[0, k]) - step[2, k] * (points[j, at] - step[0, j])
                    moves[i, at] += shares[row] * (step[1, i] + swing)
        for axis in range(3):
            for at in range(points.shape[1]):
                points[axis, at] += moves[axis, at]
                velocities[axis, at] = _DAMPING * moves[axis, at]
