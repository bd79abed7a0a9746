"""The triangle meshes that scenes are made of."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from handvox.numerics.arrays import Floats, Integers, determinant
from handvox.numerics.geometry import axes_from

SCENERY, ARM, FIRST_HAND = 0, 1, 2  # what a pixel shows; hand i is FIRST_HAND + i
DARK = 255  # scenery that returns next to no light, such as black hair


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices_m: Floats  # (V, 3) float32
    faces: Integers  # (F, 3) int32
    label: int = SCENERY
    mirrored: bool = False  # its triangles run clockwise from outside

    def moved(self, matrix: Floats, shift_m: Floats) -> "Mesh":
        vertices_m = self.vertices_m @ matrix.T.astype(np.float32) + shift_m.astype(np.float32)
        return Mesh(vertices_m, self.faces, self.label, self.mirrored != (determinant(matrix) < 0))


@cache
def _lathe_layout(rings: int, sides: int) -> tuple[Floats, Integers]:
    turn = np.arange(sides) * 2 * np.pi / sides + np.pi / 4
    a = np.arange((rings - 1) * sides).reshape(-1, sides)
    b = np.roll(a, -1, axis=1)
    faces = np.concatenate([np.stack([a, a + sides, b], -1), np.stack([b, a + sides, b + sides], -1)])
    return np.stack([np.cos(turn), np.sin(turn)], axis=1), faces.reshape(-1, 3).astype(np.int32)


def lathe(heights: Floats, radii: Floats, sides: int = 12, label: int = SCENERY) -> Mesh:
    """A closed solid around the y axis, with a radius at each rising height: (rings,) or (rings, sides)."""
    circle, faces = _lathe_layout(len(heights) + 2, sides)
    vertices = np.zeros((len(heights) + 2, sides, 3), np.float32)
    vertices[1:-1, :, ::2] = radii.reshape(len(heights), -1, 1) * circle
    vertices[1:-1, :, 1] = heights[:, None]
    vertices[0, :, 1], vertices[-1, :, 1] = heights[0], heights[-1]
    return Mesh(vertices.reshape(-1, 3), faces, label)


def tube(start_m: Floats, end_m: Floats, radii_m: Floats, label: int = SCENERY) -> Mesh:
    """A closed tube whose radii, (rings,) or (rings, 12), are evenly spaced from start to end."""
    heights = np.arange(len(radii_m)) * (np.linalg.norm(end_m - start_m) / (len(radii_m) - 1))
    return lathe(heights, radii_m, label=label).moved(axes_from(end_m - start_m, np.array([0.3, 0.5, 0.8])), start_m)


_ENDS = np.array([-1.0, 1.0])
_LATITUDES = np.linspace(-1.35, 1.35, 8)
BOX = lathe(_ENDS, np.full(2, 2**0.5), sides=4)
CYLINDER = lathe(_ENDS, np.ones(2), sides=14)
BALL = lathe(np.sin(_LATITUDES), np.cos(_LATITUDES))


@cache
def body() -> Mesh:
    """A body without arms: x to its left, y down, z backward, the origin between the shoulders."""
    with (files("handvox_models.synthesis") / "body.npz").open("rb") as file, np.load(file) as baked:
        return Mesh(baked["vertices"], baked["faces"])


@cache
def bodies() -> list[Mesh]:
    """The same for people of every age, sex and weight, with finer faces."""
    with (files("handvox_models.synthesis") / "bodies.npz").open("rb") as file, np.load(file) as baked:
        return [Mesh(vertices.astype(np.float32), baked["faces"]) for vertices in baked["vertices"]]
