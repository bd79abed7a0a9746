"""The pose network's possible inputs, by name."""

from collections.abc import Callable, Sequence
from typing import Literal

from handvox.frames.pinhole import DepthImage
from handvox.numerics.arrays import Floats
from handvox.system.helpers import shared_map
from handvox.voxels.cube import Cube
from handvox.voxels.other_inputs import accurate_tsdf, directional_tsdf, point_occupancy
from handvox.voxels.tsdf import COLUMN_SUMS, GRID, projective_tsdf, tsdf_columns

VoxelKind = Literal["columns", "tsdf", "occupancy", "accurate", "directional"]

VOXELIZERS: dict[VoxelKind, Callable[[DepthImage, Cube], Floats]] = {
    "columns": tsdf_columns,
    "tsdf": projective_tsdf,
    "occupancy": point_occupancy,
    "accurate": accurate_tsdf,
    "directional": directional_tsdf,
}
VOXEL_SHAPES: dict[VoxelKind, tuple[int, ...]] = dict.fromkeys(VOXELIZERS, (GRID, GRID, GRID))
VOXEL_SHAPES |= {"columns": (COLUMN_SUMS, GRID, GRID), "directional": (3, GRID, GRID, GRID)}
GPU_KINDS: tuple[VoxelKind, ...] = ("columns", "tsdf")  # a GPU backend makes the others on the CPU


def voxelize(images: Sequence[DepthImage], cubes: Sequence[Cube], kind: VoxelKind, threads: int = 1) -> list[Floats]:
    """Each cube in its image, on the CPU."""
    return shared_map(lambda pair: VOXELIZERS[kind](*pair), [*zip(images, cubes, strict=True)], threads)
