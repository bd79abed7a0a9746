"""Where the pose network looks: first around a proposed centre, then squarely at the hand that it found there."""

import math
from dataclasses import dataclass
from functools import cache

from handvox.arrays import Floats, centre_of
from handvox.hand.skeleton import JOINT_PARENTS, JOINT_POINTS
from handvox.hand.template import template
from handvox.voxels.cube import Cube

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
class Cubes:
    """How a model's cubes were placed in training. A bundle stores these."""

    first_m: float = 0.29
    aligned_m: float = 0.25  # for a hand of the template's size
    wrong_side_share: float = 0.12  # of the aligned cubes; the side's logit holds this prior

    def first(self, centre_m: Floats) -> Cube:
        return Cube.facing(centre_m, self.first_m)

    def aligned(self, joints_m: Floats, is_right: bool) -> Cube:
        """The cube in which this hand is centred, upright, of a standard size, and a right hand."""
        size_m = self.aligned_m * min(max(hand_size(joints_m), 0.65), 1.2)
        return Cube.facing(centre_of(joints_m), size_m, down=joints_m[0] - joints_m[9], mirrored=not is_right)
