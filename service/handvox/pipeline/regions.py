"""Where the networks look: cubes of space, each in one frame of a batch."""

from dataclasses import dataclass

import numpy as np

from handvox.hand.layout import skeleton_length_m
from handvox.numerics.arrays import Array, Floats, Integers, kernel
from handvox.numerics.geometry import affine, inverted
from handvox.numerics.rows import Rows
from handvox.pipeline.config import PipelineConfig
from handvox.voxels.cube import DOWN, FORWARD, Cube, cube_axes

_SMALLEST_HAND, _LARGEST_HAND = 0.65, 1.2  # that an aligned region is scaled to, as multiples of the typical one


@dataclass(eq=False)
class Regions(Rows):
    """In the camera's space. A region's own coordinates run from -1 to 1 along its axes."""

    frame_index: Integers  # (N,)
    centre_m: Floats  # (N, 3)
    axes: Floats  # (N, 3, 3): unit columns
    size_m: Floats  # (N,)
    mirrored: Array  # (N,) bool: the axes are left-handed, so that a left hand shows as a right one

    def cubes(self) -> list[Cube]:
        return list(map(Cube, self.centre_m, self.axes, self.size_m.tolist()))

    def to_camera(self, points: Floats) -> Floats:
        """Points (N, P, 3) in each region's coordinates to metres."""
        return affine(points, _matrices(self.centre_m, self.axes, self.size_m))

    def from_camera(self, points_m: Floats) -> Floats:
        return affine(points_m, inverted(_matrices(self.centre_m, self.axes, self.size_m)))


def first_regions(config: PipelineConfig, frame_index: Integers, centre_m: Floats) -> Regions:
    """Regions around places (N, 3) where nothing is yet known of the hand's roll, size or side."""
    count = len(centre_m)
    axes = np.array([cube_axes(centre if config.pose.faces_ray else FORWARD, DOWN, False) for centre in centre_m])
    sizes_m = np.full(count, config.pose.first_size_m)
    return Regions(frame_index, centre_m, axes.reshape(count, 3, 3), sizes_m, np.zeros(count, bool))


def aligned_regions(config: PipelineConfig, frame_index: Integers, joints_m: Floats, is_right: Array) -> Regions:
    """The regions in which hands (N, J, 3) are centred and right hands; if `upright`, also upright and of one size."""
    pose, (parents, typical_m), mirrored = config.pose, config.layout.bones, ~is_right
    placed = _aligned(
        joints_m, mirrored, parents, typical_m, config.layout.upright, pose.aligned_size_m, pose.faces_ray, pose.upright
    )
    return Regions(frame_index, *placed, mirrored)


@kernel
def _aligned(
    joints_m: Floats,
    mirrored: Array,
    parents: Integers,
    typical_m: float,
    palm: tuple[int, int],
    size_m: float,
    faces_ray: bool,
    upright: bool,
) -> tuple[Floats, Floats, Floats]:
    count, joint_count = joints_m.shape[:2]
    centres_m, axes, sizes_m = np.zeros((count, 3)), np.empty((count, 3, 3)), np.empty(count)
    forward, down = FORWARD.copy(), DOWN.copy()
    for hand in range(count):
        scale = skeleton_length_m(joints_m[hand], parents) / typical_m if upright else 1.0
        sizes_m[hand] = size_m * min(max(scale, _SMALLEST_HAND), _LARGEST_HAND)
        for i in range(3):
            for joint in range(joint_count):
                centres_m[hand, i] += joints_m[hand, joint, i] / joint_count
            if faces_ray:
                forward[i] = centres_m[hand, i]
            if upright:
                down[i] = joints_m[hand, palm[0], i] - joints_m[hand, palm[1], i]
        own = cube_axes(forward, down, mirrored[hand])
        for i in range(3):
            for j in range(3):
                axes[hand, i, j] = own[i, j]
    return centres_m, axes, sizes_m


@kernel
def _matrices(centre_m: Floats, axes: Floats, size_m: Floats) -> Floats:
    """(N, 3, 4): from the regions' coordinates to the camera's."""
    out = np.empty((len(axes), 3, 4))
    for row in range(len(axes)):
        for i in range(3):
            out[row, i, 3] = centre_m[row, i]
            for j in range(3):
                out[row, i, j] = axes[row, i, j] * size_m[row] / 2
    return out
