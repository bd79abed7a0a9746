"""Depth with colour: either may propose a hand, each checks the other, and both read its joints."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from handvox.backends.base import Buffers
from handvox.backends.paired import COLOR_PREFIX
from handvox.frames.camera import Camera, ColorCamera
from handvox.frames.color_view import ColorView
from handvox.frames.frame import Frame
from handvox.modalities.color_crop import cropped
from handvox.modalities.color_finder import find_in_pictures
from handvox.modalities.depth import Depth
from handvox.modalities.rgbd_fusion import MOST_SUPPORT, fused, is_elsewhere, placed_by_depth, shows_anything
from handvox.modalities.votes import most_proposals
from handvox.numerics.arrays import Floats
from handvox.options import Options
from handvox.pipeline.accept import SAME_HAND_M
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.detect import proposals_at
from handvox.pipeline.poses import POSE_OUTPUTS, Poses, Proposals
from handvox.pipeline.regions import Regions
from handvox.voxels.cube import Cube

_SURE_LOGIT, _SURE_ERROR_M = 3.0, 0.014  # a first pass of depth that is this good needs none of colour
_HOPED_SUPPORT = MOST_SUPPORT / 2
_CORNERS = np.eye(3, k=-1)  # a region's centre, and the middles of two of its sides


class Rgbd(Depth):
    """A batch's configuration is the depth model's, and its backend a `PairedBackend`."""

    def __init__(self, color: PipelineConfig) -> None:
        self._color = color

    def job(self, frame: Frame, camera: Camera | None, options: Options, max_hands: int) -> Job:
        job = super().job(frame, camera, options, max_hands)
        if frame.color is not None:
            view = job.view
            view.beside = ColorView.beside(
                frame.color, frame.camera_for(camera).color, view.lens or view.pinhole, view.size
            )
            job.hoped_support = _HOPED_SUPPORT if frame.color[::16, ::16].any() else 0.0
        return job

    def warm_up_frames(self) -> Iterator[Frame]:
        yield from super().warm_up_frames()
        ColorCamera(8, 8, 4, 4, 8, 8, np.eye(4)).project(_CORNERS)
        yield Frame(np.ones((8, 8), np.uint16), camera=Camera(8, 8, 4, 4), color=np.zeros((1024, 1024, 3), np.uint8))

    def detect(self, batch: Batch, frames: Sequence[int]) -> Proposals:
        """Depth's proposals and the finder's. Where both propose one place, the surer says where it is."""
        proposals = super().detect(batch, frames)
        views = {frame: view for frame in frames if (view := batch.jobs[frame].view.beside)}
        views = {frame: view for frame, view in views.items() if batch.jobs[frame].box is None}
        if not (views and self._color.accept.detector_weight):
            return proposals
        regions, pictures = proposals.regions, [view.pixels for view in views.values()]
        places = [*zip(regions.frame_index.tolist(), regions.centre_m, proposals.detector_logit.tolist(), strict=True)]
        most = [most_proposals(batch.jobs[frame].max_hands) for frame in views]
        found = find_in_pictures(batch.backend, COLOR_PREFIX, pictures, self._color.detect.min_logit, most)
        for frame, hands in zip(views, found, strict=True):
            places += [(frame, *each) for each in placed_by_depth(batch.jobs[frame], views[frame], hands)]
        kept: list[tuple[int, Floats, float]] = []
        for frame, centre_m, logit in sorted(places, key=lambda place: (place[0], -place[2])):
            taken_m = [other[1].tolist() for other in kept if other[0] == frame]
            if batch.is_apart(centre_m.tolist(), taken_m, SAME_HAND_M):
                kept.append((frame, centre_m, logit))
        return proposals_at(batch.config, kept)

    def read(self, batch: Batch, regions: Regions, aligned: bool) -> Poses:
        poses, pose = super().read(batch, regions, aligned), self._color.pose
        own_m = batch.config.pose.aligned_size_m if aligned else batch.config.pose.first_size_m
        zoom, inputs = (pose.aligned_size_m if aligned else pose.first_size_m) / own_m, dict[int, Buffers]()
        jobs, cubes = batch.jobs_of(regions.frame_index), regions.cubes()
        for row, (job, cube) in enumerate(zip(jobs, cubes, strict=True)):
            is_sure = poses.hand_logit[row] > _SURE_LOGIT and poses.errors_m[row].mean() < _SURE_ERROR_M
            if job.view.beside and (aligned or not is_sure):
                picture = cropped(job.view.beside.pixels, _square(job.view.beside, cube, zoom), pose.crop_px)
                if shows_anything(picture):
                    inputs[row] = {"picture": picture, "aligned": np.array(aligned, np.float32)}
        if not inputs:
            return poses
        answers = batch.backend.run([COLOR_PREFIX + "pose"], [*inputs.values()], POSE_OUTPUTS)
        seen = {
            row: outputs
            for row, outputs in zip(inputs, answers, strict=True)
            if not is_elsewhere(
                jobs[row].view.depth, cubes[row].to_camera(outputs["joints"] * zoom), poses.centre_m[row]
            )
        }
        if rows := [*seen]:
            origins_m = np.array([view.origin_m for row in rows if (view := jobs[row].view.beside)])
            poses[rows] = fused(poses.keep(rows), [*seen.values()], zoom, origins_m, pose.side_prior if aligned else 0)
        return poses


def _square(view: ColorView, cube: Cube, zoom: float) -> Cube:
    """Where the picture shows the square through a cube's centre, `zoom` times as large."""
    centre, *sides = view.project(replace(cube, size_m=cube.size_m * zoom).to_camera(_CORNERS))
    halves = (sides - centre).T
    half = float(np.sqrt(np.square(halves).sum() / 2)) + 1e-6
    return Cube(centre, halves / half, 2 * half)
