"""Serving's stages on one frame, and its regions one at a time, as training and evaluation call them."""

import numpy as np

from handvox.backends.base import Backend
from handvox.frames.view import View
from handvox.modalities import MODALITIES
from handvox.modalities.color import weak_pixels
from handvox.numerics.arrays import Floats
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.detect import proposals_at
from handvox.pipeline.poses import Poses
from handvox.pipeline.refine import first_pass, guided_pass, read_aligned, refine_poses
from handvox.pipeline.regions import Regions, aligned_regions
from handvox.voxels.cube import DOWN, FORWARD, Cube, cube_axes

_ONLY_FRAME = np.zeros(1, int)


def batch_of(pipeline: PipelineConfig, backend: Backend, *jobs: Job) -> Batch:
    return Batch(pipeline, MODALITIES[pipeline.modality], backend, jobs)


def read_hand(batch: Batch, joints_m: Floats, is_right: bool) -> Poses:
    """One aligned pass over the hand that is expected at these joints (J, 3), in a batch's first frame."""
    return read_aligned(batch, _ONLY_FRAME, np.array([joints_m], float), np.array([is_right]))


def find_hand_at(batch: Batch, centre_m: Floats) -> Poses:
    """All passes over one place, in a batch's first frame."""
    first, _ = first_pass(batch, proposals_at(batch.config, [(0, centre_m, 0.0)]))
    return guided_pass(batch, refine_poses(batch, first))


def cube_at(
    pipeline: PipelineConfig, centre_m: Floats, size_m: float, down: Floats = DOWN, mirrored: bool = False
) -> Cube:
    """A cube that is turned only as far as this pipeline turns its regions."""
    forward = np.array(centre_m, float) if pipeline.pose.faces_ray else FORWARD
    return Cube(centre_m, cube_axes(forward, down if pipeline.pose.upright else DOWN, bool(mirrored)), size_m)


def aligned_cube(pipeline: PipelineConfig, joints_m: Floats, is_right: bool) -> Cube:
    return aligned_regions(pipeline, _ONLY_FRAME, np.array([joints_m], float), np.array([is_right])).cubes()[0]


def regions_of(cubes: list[Cube]) -> Regions:
    """One in each frame of a batch."""
    columns = ([getattr(cube, name) for cube in cubes] for name in ("centre_m", "axes", "size_m", "mirrored"))
    return Regions(np.arange(len(cubes)), *map(np.array, columns))


def from_picture_space(view: View, joints: Floats, per_metre: float) -> Floats:
    """Joints (J, 3) as column, row and depth in pixels, to metres before a picture's nominal camera."""
    pinhole = view.pinhole
    return (joints - (pinhole.cx, pinhole.cy, float(joints[:, 2].mean()) - pinhole.fx)) / per_metre


def to_picture_space(view: View, points_m: Floats, poses: Poses) -> Floats:
    """The reverse, for points (P, 3) of the first of these hands. Depth is counted from its centre."""
    z_m = poses.centre_m[0, 2]
    return np.column_stack([weak_pixels(view, points_m, z_m), (points_m[:, 2] - z_m) * view.pinhole.fx / z_m])
