"""Labelled colour pictures, and the clouds that go with their hands (section 3.3 of the point cloud paper)."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from handvox.frames.picture import decode_picture
from handvox.frames.pinhole import Pinhole
from handvox.hand.cloud import even_samples, vertex_parts
from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.numerics.arrays import Array, Floats
from handvox.pipeline.fit import fit_to_joints
from handvox.voxels.cube import Cube
from handvox_models.datasets.base import Truth, reading

_NEIGHBOURS = 3


def transferred_parts(points_m: Floats, vertices_m: Floats) -> Array:
    """Each point's part, by a vote of its three nearest vertices of handvox's mesh. A tie goes to the nearest."""
    votes = vertex_parts(own_layout())[KDTree(vertices_m).query(points_m, _NEIGHBOURS)[1]]
    return np.where(votes[:, 1] == votes[:, 2], votes[:, 1], votes[:, 0])


@dataclass(frozen=True, eq=False)
class PicturedHand:
    """Metres are in axes that look along the ray to the hand, from any origin."""

    truth: Truth
    pixels: Floats  # (21, 2)
    points_m: Floats | None = None  # a measured cloud, or a sample of a data set's own mesh

    @property
    def is_right(self) -> bool:
        return self.truth.is_right

    @cached_property
    def model(self) -> PosedHand:
        return self.truth.model or fit_to_joints(self.truth.joints_m, self.is_right)

    @cached_property
    def _per_metre(self) -> float:
        return float(np.sqrt(self.pixels.var(0).sum() / self.truth.joints_m[:, :2].var(0).sum()))

    def to_picture(self, points_m: Floats) -> Floats:
        placed: Floats = (points_m - self.truth.joints_m.mean(0)) * self._per_metre + np.append(self.pixels.mean(0), 0)
        return placed

    def from_picture(self, points: Floats) -> Floats:
        placed: Floats = (points - np.append(self.pixels.mean(0), 0)) / self._per_metre + self.truth.joints_m.mean(0)
        return placed

    @cached_property
    def joints(self) -> Floats:
        """In picture space."""
        return np.column_stack([self.pixels, self.to_picture(self.truth.joints_m)[:, 2]])

    def cloud(self, count: int) -> tuple[Floats, Array]:
        """Points and their parts: the measured ones, or `count` of the hand model's skin."""
        if self.points_m is not None:
            return self.points_m, transferred_parts(self.points_m, self.model.vertices_m())
        samples = even_samples(own_layout(), count)
        return samples.on(self.model.vertices_m()), samples.parts


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    pixels: Array  # (H, W, 3) bytes
    hands: list[PicturedHand]  # the first is the one that is scored


def pictured(hand: PosedHand, pinhole: Pinhole) -> PicturedHand:
    """A rendered hand, which its camera faces."""
    return PicturedHand(Truth.of(hand, mesh=False), pinhole.project(hand.joints_m))


def in_camera(truth: Truth, pinhole: Pinhole, points_m: Floats | None = None) -> PicturedHand:
    """A hand that is labelled in the camera's space."""
    axes = Cube.facing(truth.joints_m.mean(0), 1).axes
    turned = replace(truth, joints_m=truth.joints_m @ axes, vertices_m=None)
    return PicturedHand(turned, pinhole.project(truth.joints_m), None if points_m is None else points_m @ axes)


def read_picture(path: Path) -> Array:
    with reading(path):
        return decode_picture(path.read_bytes())
