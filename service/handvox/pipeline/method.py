"""What differs between models in the pipeline that they share: above all, where the pose network looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from handvox.arrays import Floats, centre_of
from handvox.hand.skeleton import JOINT_PARENTS, JOINT_POINTS
from handvox.hand.template import template
from handvox.voxels.cube import DOWN, Cube
from handvox.voxels.tsdf import VoxelKind

_BONES = list(enumerate(JOINT_PARENTS.tolist()))[1:]


def _skeleton_length_m(joints_m: Floats) -> float:
    joints = joints_m.tolist()
    return sum(math.dist(joints[joint], joints[parent]) for joint, parent in _BONES)


@cache
def _template_length_m() -> float:
    return _skeleton_length_m(template().points[JOINT_POINTS])


def hand_size(joints_m: Floats) -> float:
    """A hand's size, as a multiple of the template's."""
    return _skeleton_length_m(joints_m) / _template_length_m()


@dataclass(frozen=True)
class Method:
    """The defaults are the `depth` model's. A bundle stores its own."""

    voxels: VoxelKind = "columns"
    turned: bool = True  # cubes face the ray, and follow the hand's roll and size; otherwise they are camera-aligned
    first_m: float = 0.29
    aligned_m: float = 0.25  # for a hand of the template's size
    wrong_side_share: float = 0.12  # of the aligned cubes in training; the side's logit holds this prior
    fit: bool = True  # report the fitted hand model's joints, not the heatmaps'
    shape_graphs: Sequence[str] = ("shape",)  # independent of each other

    def cube(self, centre_m: Floats, size_m: float, down: Floats = DOWN, mirrored: bool = False) -> Cube:
        if self.turned:
            return Cube.facing(centre_m, size_m, down=down, mirrored=mirrored)
        return Cube(centre_m, np.diag([-1.0 if mirrored else 1.0, 1.0, 1.0]), size_m)

    def first_cube(self, centre_m: Floats) -> Cube:
        return self.cube(centre_m, self.first_m)

    def aligned_cube(self, joints_m: Floats, is_right: bool) -> Cube:
        """The cube in which this hand is centred and a right hand; if `turned`, also upright and of a standard size."""
        size_m = self.aligned_m * (min(max(hand_size(joints_m), 0.65), 1.2) if self.turned else 1)
        return self.cube(centre_of(joints_m), size_m, joints_m[0] - joints_m[9], not is_right)
