"""Depth frames: a detector proposes places, a verifier judges their surroundings, and the pose network reads voxels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from handvox.errors import BadFrameError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.limits import NOT_DEPTH
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.hand.cloud import even_samples
from handvox.modalities.depth_detector import find_centres
from handvox.modalities.depth_fit import at_likely_size, readings_around
from handvox.modalities.depth_reasons import why_no_hand
from handvox.modalities.depth_views import surroundings
from handvox.numerics.arrays import Array, Floats
from handvox.numerics.geometry import affine, inverted
from handvox.options import Options
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.detect import proposals_at
from handvox.pipeline.fit import ERROR_PER_AXIS
from handvox.pipeline.poses import POSE_OUTPUTS, FittedHands, FitTerms, Poses, Proposals
from handvox.pipeline.regions import Regions
from handvox.registration import warm_registrations

_ALIGNED = {aligned: np.array(aligned, np.float32) for aligned in (False, True)}


def _images(batch: Batch, regions: Regions) -> list[DepthImage]:
    return [job.view.depth for job in batch.jobs_of(regions.frame_index)]


class Depth:
    recentres, always_mirrors, near_a_hand_m, tolerance = True, False, 0.1, 1.0
    distance_m = staticmethod(math.dist)

    def frame(self, pixels: Array) -> Frame:
        return Frame(pixels)

    def job(self, frame: Frame, camera: Camera | None, options: Options, max_hands: int) -> Job:
        if frame.depth is None:
            raise BadFrameError(f"the frame is a colour picture: {NOT_DEPTH}")
        return Job.of(View.of(frame, camera), options, max_hands, options.max_distance)

    def check(self, options: Options, model: str) -> None:
        """Every option suits depth."""

    def warm_up_frames(self) -> Iterator[Frame]:
        warm_registrations()
        for dtype in (np.uint16, np.float32):
            frame = Frame(np.zeros((8, 8), dtype), camera=Camera(8, 8, 4, 4, distortion=(0.01, 0, 0, 0)))
            View.of(frame, None).pixels(np.ones((1, 3)))
        yield Frame(np.ones((8, 8), np.float32), camera=Camera(8, 8, 4, 4))

    def detect(self, batch: Batch, frames: Sequence[int]) -> Proposals:
        jobs = [batch.jobs[frame] for frame in frames]
        found = find_centres(batch.backend, jobs, batch.config.detect.min_logit)
        return proposals_at(
            batch.config, [(frame, *each) for frame, own in zip(frames, found, strict=True) for each in own]
        )

    def verify(self, batch: Batch, regions: Regions) -> Floats:
        if not batch.config.accept.verifier_weight:
            return np.zeros((len(regions), 2))
        inputs = [*map(surroundings, _images(batch, regions), regions.centre_m)]
        return np.array([outputs["verdict"] for outputs in batch.backend.run(["verifier"], inputs, ["verdict"])], float)

    def read(self, batch: Batch, regions: Regions, aligned: bool) -> Poses:
        graph, config = ("guide", batch.config.of_the_guide) if batch.config.pose.guided else ("pose", batch.config)
        grids = batch.backend.voxelize(_images(batch, regions), regions.cubes(), config.pose.voxels)
        inputs = [{"voxels": voxels, "aligned": _ALIGNED[aligned]} for voxels in grids]
        outputs = batch.backend.run([graph], inputs, POSE_OUTPUTS)
        return Poses.read(regions, [{**given, **made} for given, made in zip(inputs, outputs, strict=True)])

    def fit_terms(self, batch: Batch, poses: Poses) -> FitTerms:
        config, errors_m = batch.config.fit, (ERROR_PER_AXIS * poses.errors_m)[..., None].repeat(3, 2)
        joints_m = poses.joints_m
        if not config.enabled:
            return FitTerms.of_joints(joints_m, errors_m)
        if config.corrects_size:
            joints_m = at_likely_size(joints_m, poses.errors_m, *batch.config.layout.bones)
        return FitTerms(joints_m, errors_m, *readings_around(_images(batch, poses.regions), joints_m))

    def clouds(self, batch: Batch, poses: Poses, vertices_m: Floats) -> list[tuple[Floats, Array]]:
        samples = [
            even_samples(batch.config.layout, job.options.cloud_points) for job in batch.jobs_of(poses.frame_index)
        ]
        return [(own.on(mesh_m).astype(float), own.parts) for own, mesh_m in zip(samples, vertices_m, strict=True)]

    def placements(self, batch: Batch, poses: Poses, hands: FittedHands) -> Floats:
        return np.array([job.view.placement for job in batch.jobs_of(poses.frame_index)])

    def pixels(self, batch: Batch, poses: Poses, hands: FittedHands, reported_m: Floats) -> Floats:
        jobs, seen_m = (
            batch.jobs_of(poses.frame_index),
            affine(reported_m, inverted(self.placements(batch, poses, hands))),
        )
        return np.array([job.view.pixels(joints_m) for job, joints_m in zip(jobs, seen_m, strict=True)])

    def why_no_hand(self, job: Job) -> str:
        return why_no_hand(job)
