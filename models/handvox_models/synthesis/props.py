"""Things that are not people: rooms, tables and clutter."""

import numpy as np
from numpy.random import Generator

from handvox.numerics.arrays import Floats, unit
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis.meshes import BALL, BOX, CYLINDER, Mesh, lathe, tube

_LATITUDES = np.linspace(-1.45, 1.45, 16)
_FINE_BALL = lathe(np.sin(_LATITUDES), np.cos(_LATITUDES), sides=24)


def slab(point_m: Floats, axes: Floats, half_sizes_m: Floats) -> Mesh:
    """A box whose face towards its own +y is centred on `point_m`."""
    return BOX.moved(axes * half_sizes_m, point_m - axes[:, 1] * half_sizes_m[1])


def wall(point_m: Floats, normal: Floats) -> Mesh:
    return slab(point_m, axes_from(normal, np.array([0.8, 0.5, 0.3])), np.array([12, 0.01, 12]))


def heap(rng: Generator, centre_m: Floats, axes: Floats) -> Mesh:
    """Crumpled cloth, a bag or a cushion: a ball with ridges. `axes` hold its half sizes."""
    waves = rng.normal(0, rng.uniform(1.5, 5), (3, 5))
    bumps = np.abs(np.sin(_FINE_BALL.vertices_m @ waves + rng.uniform(0, 3, 5))).mean(1, keepdims=True)
    vertices_m = _FINE_BALL.vertices_m * (1 + rng.uniform(0.4, 1.6) * (0.64 - bumps))
    return Mesh(vertices_m.astype(np.float32), _FINE_BALL.faces).moved(axes, centre_m)


def bottle(rng: Generator) -> Mesh:
    """From -1 to 1 along each axis. From behind, with its neck up, it is much like a hand that points."""
    shoulder, neck = rng.uniform(0.4, 0.7), rng.uniform(0.25, 0.5)
    heights = np.array([0, 0.05, shoulder / 2, shoulder, shoulder + rng.uniform(0.08, 0.25), 0.96, 1])
    radii = np.array([0.85, 1, rng.uniform(0.85, 1.05), 1, neck * 1.2, neck, neck * 1.1])
    return lathe(heights * 2 - 1, radii)


def thing(rng: Generator, base_m: Floats, up: Floats, size_m: float) -> list[Mesh]:
    """One object that stands on `base_m`: a box, can, ball, bottle, mug, heap, lump or bunch of sticks."""
    half_m = size_m * rng.uniform(0.25, 1, 3)
    half_m[1] *= rng.uniform(0.15, 0.6) if rng.random() < 0.25 else 1  # a book, a phone, a cloth
    axes = axes_from(up if rng.random() < 0.7 else rng.normal(size=3), rng.normal(size=3))
    centre_m = base_m + up * half_m[1]
    kind = rng.random()
    if kind < 0.2:
        return [heap(rng, centre_m, axes * half_m * 1.3)]
    if kind < 0.3:
        shape, girth, height_m = bottle(rng), rng.uniform(0.1, 0.2), min(size_m * 2.6, 0.35)
        half_m = np.array([girth, 0.5, girth * rng.uniform(0.6, 1.1)]) * height_m
        return [shape.moved(axes * half_m, base_m + axes[:, 1] * half_m[1])]
    if kind < 0.58:
        return [(BOX, BOX, CYLINDER, BALL)[rng.integers(4)].moved(axes * half_m, centre_m)]
    if kind < 0.68:
        half_m[2] = half_m[0]
        radii = np.clip(0.8 + np.cumsum(rng.normal(0, 0.25, 7)), 0.2, 1.3)
        return [lathe(np.linspace(-1, 1, 7), radii).moved(axes * half_m, centre_m)]
    if kind < 0.8:
        radii = np.array([0.6, 0.85, 1, 1, 0.9, 0.9, 0.5]) * half_m[0]
        heights = np.array([-1, -0.5, 0.5, 1, 1, 0, -0.8]) * half_m[1]
        handle = tube(
            centre_m + axes[:, 0] * half_m[0], centre_m + axes @ half_m * (1, 0.4, 1) * 1.6, np.full(2, 0.007)
        )
        return [lathe(heights, radii).moved(axes, centre_m), handle][: rng.integers(1, 3)]
    if kind < 0.91:
        return [
            BALL.moved(axes * half_m * rng.uniform(0.3, 0.9, 3), rng.normal(centre_m, size_m / 3)) for _ in range(4)
        ]
    sticks = [unit(rng.normal(up, 0.5)) * size_m * rng.uniform(1, 4) for _ in range(rng.integers(1, 5))]
    return [tube(base_m, base_m + stick, np.full(2, rng.uniform(0.005, 0.025))) for stick in sticks]


def tool(rng: Generator, base_m: Floats, axes: Floats) -> list[Mesh]:
    """Scissors, pliers or cutlery that lie on a table. Blurred, their prongs are much like fingers."""
    heading, girth_m, prongs = rng.uniform(0, 7), rng.uniform(0.004, 0.014), []
    for turn in rng.normal(heading, rng.uniform(0.1, 0.6), rng.integers(2, 5)) + np.pi * (rng.random() < 0.3):
        along = axes @ np.array([np.cos(turn), 0, np.sin(turn)])
        start_m, end_m = (base_m + axes[:, 1] * girth_m + along * rng.uniform(0.02, 0.12) * way for way in (-1, 1))
        prongs += [tube(start_m, end_m, np.full(2, girth_m)), BALL.moved(axes * (0.025, girth_m * 1.3, 0.02), start_m)]
    return prongs


def table(rng: Generator, point_m: Floats, up: Floats, keep_clear_m: Floats) -> list[Mesh]:
    """A table or a wall through `point_m`, and clutter on it that stays away from the points `keep_clear_m`."""
    axes = axes_from(up, rng.normal(size=3))
    half_m = np.array([rng.uniform(0.25, 1.3), rng.uniform(0.01, 0.04), rng.uniform(0.25, 1.3)])
    middle_m = point_m + axes @ (half_m * rng.uniform(-0.8, 0.8, 3) * (1, 0, 1))
    meshes = [slab(middle_m, axes, half_m)]
    for _ in range(rng.choice([0, 0, 2, 5, 10])):
        base_m, size_m = point_m + axes @ (rng.normal(0, 0.22, 3) * (1, 0, 1)), rng.uniform(0.03, 0.12)
        if np.linalg.norm(keep_clear_m - base_m - up * size_m / 2, axis=1).min() > size_m * 1.1:
            meshes += thing(rng, base_m, up, size_m)
    for base_m in point_m + rng.normal(0, 0.16, (rng.integers(3), 3)) * (1, 0, 1) @ axes.T:
        if np.linalg.norm(keep_clear_m - base_m, axis=1).min() > 0.09:
            meshes += tool(rng, base_m, axes)
    if rng.random() < 0.3:  # something small, within reach
        base_m = point_m + axes @ (rng.normal(0, 0.09, 3) * (1, 0, 1))
        meshes += thing(rng, base_m, up, rng.uniform(0.015, 0.04))
    return meshes


def room(rng: Generator, down: Floats, nearest_m: float, half_view: Floats) -> list[Mesh]:
    """Walls, a floor and furniture, all farther away than `nearest_m`. `half_view` is the view's x and y at z = 1."""
    far_m = nearest_m + 0.15 + rng.exponential(1.0)
    meshes = [wall(np.array([0, 0, far_m]), unit(rng.normal((0, 0, -1), (0.35, 0.2, 0))))]
    if rng.random() < 0.5:
        meshes.append(wall(down * (nearest_m * max(down[2], 0.3) + rng.uniform(0.4, 1.2)), -down))
    if rng.random() < 0.3:
        side = axes_from(down, np.array([0, 0.1, 1]))[:, 0] * rng.choice([-1, 1])
        meshes.append(wall(side * (nearest_m * half_view[0] + rng.uniform(0.2, 1.2)), -side))
    for _ in range(rng.choice([0, 2, 4, 8])):
        size_m = rng.uniform(0.04, 0.4) if rng.random() < 0.5 else rng.uniform(0.04, 0.14)
        z_m = rng.uniform(nearest_m, far_m) + size_m * 1.3
        meshes += thing(rng, np.append(rng.uniform(-half_view, half_view), 1) * z_m, -down, size_m)
    return meshes
