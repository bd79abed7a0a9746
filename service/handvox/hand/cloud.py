"""Points spread evenly over a hand's skin, each with its part: the palm or a finger."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from handvox.hand.layout import Layout
from handvox.numerics.arrays import Array, Floats, Integers

PART_NAMES = ("palm", "thumb", "index", "middle", "ring", "pinky")
PART_COLOURS = ((205, 205, 205), (255, 82, 82), (255, 215, 64), (105, 240, 174), (64, 196, 255), (224, 64, 251))
_STEPS = 1.2207440846057596 ** -np.arange(1.0, 4)  # of a sequence whose every start fills the unit cube evenly
_KNUCKLES = ("_cmc", "_mcp", "_root", "_base")  # the bones that end in these lie in the palm


@dataclass(frozen=True, eq=False)
class Samples:
    """In order of part."""

    corners: Integers  # (N, 3): the vertices of each one's triangle
    shares: Floats  # (N, 3)
    parts: Array  # (N,) uint8

    def on(self, vertices: Floats) -> Floats:
        return np.asarray(np.matmul(self.shares[:, None], vertices[self.corners])[:, 0], np.float32)


@lru_cache(maxsize=4)
def vertex_parts(layout: Layout) -> Array:
    """(V,) uint8: the part of the nearest bone."""
    fingers = [name.partition("_")[0] * (not name.endswith(_KNUCKLES)) for name in layout.joint_names]
    parts = np.array([PART_NAMES.index(finger) if finger in PART_NAMES else 0 for finger in fingers], np.uint8)
    distances_m, along = layout.to_bones(layout.vertices_m)
    bones, vertices = distances_m.argmin(0), np.arange(len(layout.vertices_m))
    at_knuckle = (along[bones, vertices] < 0.2) & (parts[np.take(layout.joint_parents, bones)] == 0)
    return np.where(at_knuckle, np.uint8(0), parts[bones])


@lru_cache(maxsize=4)
def _areas(layout: Layout) -> tuple[Floats, Array]:
    a, b, c = layout.vertices_m[layout.faces].swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1), np.median(vertex_parts(layout)[layout.faces], axis=1)


def part_counts(layout: Layout, count: int) -> Integers:
    """How many of `count` points each part gets, by its area."""
    areas, parts = _areas(layout)
    ends = np.bincount(parts.astype(int), areas, len(PART_NAMES)).cumsum()
    return np.asarray(np.diff(np.rint(ends / ends[-1] * count), prepend=0), int)


@lru_cache(maxsize=16)
def skin_samples(layout: Layout, counts: tuple[int, ...]) -> Samples:
    """So many for each part. A part's first points stay the same when it gets more."""
    (areas, face_parts), faces, places = _areas(layout), [], []
    for part, count in enumerate(counts):
        own, numbers = np.flatnonzero(face_parts == part), (0.5 + np.arange(count)[:, None] * _STEPS) % 1
        faces.append(own[np.searchsorted(areas[own].cumsum(), numbers[:, 0] * areas[own].sum()).clip(max=len(own) - 1)])
        places.append(numbers[:, 1:])
    root, share = np.sqrt(np.vstack(places)[:, 0]), np.vstack(places)[:, 1]
    shares = np.stack([1 - root, root * share, root * (1 - share)], 1).astype(np.float32)
    return Samples(layout.faces[np.concatenate(faces)], shares, np.arange(len(counts), dtype=np.uint8).repeat(counts))


def even_samples(layout: Layout, count: int) -> Samples:
    return skin_samples(layout, tuple(part_counts(layout, count).tolist()))
