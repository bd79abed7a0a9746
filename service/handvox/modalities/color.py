"""Colour pictures. Results are about the wrist, at the template's size, since a picture shows neither.

A picture is seen through a nominal pinhole, and a hand is put at the distance where it has the template's size.
Each hand is seen in weak perspective: all its points are projected as if they were as far away as its centre.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from handvox.errors import BadFrameError, BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.limits import NOT_A_PICTURE
from handvox.frames.view import View
from handvox.modalities.color_cloud import folded_clouds
from handvox.modalities.color_crop import cropped
from handvox.modalities.color_finder import SURE_LOGIT, find_in_pictures
from handvox.modalities.votes import Centres, most_proposals
from handvox.numerics.arrays import Array, Floats
from handvox.options import Options
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.detect import proposals_at
from handvox.pipeline.fit import ERROR_PER_AXIS
from handvox.pipeline.poses import POSE_OUTPUTS, FittedHands, FitTerms, Poses, Proposals
from handvox.pipeline.regions import Regions
from handvox.voxels.cube import Cube

_LEAST_CROP_SCALE, _CENTRED_M = 0.65, 0.05
# What the whole picture and a box count as, in the finder's logits. Each is one place, and not the likeliest of many.
_WHOLE_LOGIT, _BOX_LOGIT = 2.5, 4.0
_ERROR_BY_AXIS = np.array([0.7, 0.7, 1.4])  # a picture shows x and y much better than depth


def weak_pixels(view: View, points_m: Floats, z_m: float) -> Floats:
    """Points (..., 3) of a hand whose centre is `z_m` away, to pixels (..., 2)."""
    return points_m[..., :2] * (view.pinhole.fx / z_m) + (view.pinhole.cx, view.pinhole.cy)


def _around_box(job: Job, config: PipelineConfig) -> Floats:
    """The column, row and scale at which a first region just holds the box, or the whole picture."""
    whole = np.array([(1, 1), job.view.size]) - 1.0
    corners = whole if job.box is None else job.box.clip(*whole)
    return np.append(corners.mean(0), (np.ptp(corners, axis=0).max() + 1) / config.pose.first_size_m)


def _is_crop_of(place: Floats, whole: Floats) -> bool:
    """Whether a picture is cropped to the hand at this place. Its edges then place it better than the finder does."""
    return bool(place[2] > _LEAST_CROP_SCALE * whole[2] and math.dist(place[:2], whole[:2]) < _CENTRED_M * whole[2])


class Color:
    recentres, always_mirrors = False, True
    near_a_hand_m = 0.05  # the finder puts two hands that touch nearer together than they are
    tolerance = 3.0  # a picture's depth is a guess, which rounding moves farther

    def frame(self, pixels: Array) -> Frame:
        return Frame(color=pixels)

    def job(self, frame: Frame, camera: Camera | None, options: Options, max_hands: int) -> Job:
        if frame.color is None:
            raise BadFrameError(f"the frame holds depth, and {NOT_A_PICTURE}")
        return replace(Job.of(View.of_picture(frame.color), options, max_hands), keeps_to_box=False)

    def check(self, options: Options, model: str) -> None:
        if options.occupancy or options.registration != Options.registration:
            raise BadOptionError(f"{model} reads pictures, and has no occupancy to register to; leave both out")
        if options.max_distance != Options.max_distance:
            raise BadOptionError(f"{model} reads pictures, which show no distance; leave out max_distance")

    def warm_up_frames(self) -> Iterator[Frame]:
        yield Frame(color=np.zeros((1024, 1024, 3), np.uint8))  # a large one is cropped by another kernel

    def detect(self, batch: Batch, frames: Sequence[int]) -> Proposals:
        """The finder's hands. Without a sure one, or given a box, the square around the picture or the box."""
        config, jobs, found = batch.config, batch.jobs, dict[int, Centres]()
        if config.accept.detector_weight and (searched := [frame for frame in frames if jobs[frame].box is None]):
            pictures = [picture for frame in searched if (picture := jobs[frame].view.color) is not None]
            most = [most_proposals(jobs[frame].max_hands) for frame in searched]
            found.update(
                zip(searched, find_in_pictures(batch.backend, "", pictures, config.detect.min_logit, most), strict=True)
            )
        places = []
        for frame in frames:
            pinhole, whole = jobs[frame].view.pinhole, _around_box(jobs[frame], config)
            own = [
                (whole, max(logit, _WHOLE_LOGIT)) if _is_crop_of(place, whole) else (place, logit)
                for place, logit in found.get(frame, ())
            ]
            if all(logit < SURE_LOGIT and place is not whole for place, logit in own):
                own.append((whole, _WHOLE_LOGIT if frame in found else _BOX_LOGIT))
            places += [(frame, pinhole.unproject(x, y, pinhole.fx / scale), logit) for (x, y, scale), logit in own]
        return proposals_at(config, places)

    def verify(self, batch: Batch, regions: Regions) -> Floats:
        return np.zeros((len(regions), 2))

    def read(self, batch: Batch, regions: Regions, aligned: bool) -> Poses:
        inputs = []
        for job, cube in zip(batch.jobs_of(regions.frame_index), regions.cubes(), strict=True):
            view, z_m = job.view, cube.centre_m[2]
            assert view.color is not None
            square = Cube(weak_pixels(view, cube.centre_m, z_m), cube.axes, cube.size_m * view.pinhole.fx / z_m)
            picture = cropped(view.color, square, batch.config.pose.crop_px)
            inputs.append({"picture": picture, "aligned": np.array(aligned, np.float32)})
        outputs = batch.backend.run(["pose"], inputs, POSE_OUTPUTS)
        # Each region slides along its ray until its hand has the template's size, and keeps its pixels.
        joints = np.array([own["joints"] for own in outputs], float) * (regions.size_m / 2)[:, None, None]
        scales = np.array([1 / max(batch.config.layout.size(own), 1e-3) for own in joints])
        centre_m = (regions.centre_m - joints.mean(1) * (0, 0, 1)) * scales[:, None]
        return Poses.read(
            Regions(regions.frame_index, centre_m, regions.axes, regions.size_m * scales, regions.mirrored), outputs
        )

    def distance_m(self, a_m: Sequence[float], b_m: Sequence[float]) -> float:
        """Across the picture, at the first point's depth."""
        return math.dist(a_m, [value * a_m[2] / b_m[2] for value in b_m])

    def fit_terms(self, batch: Batch, poses: Poses) -> FitTerms:
        return FitTerms.of_joints(poses.joints_m, ERROR_PER_AXIS * _ERROR_BY_AXIS * poses.errors_m[..., None])

    def clouds(self, batch: Batch, poses: Poses, vertices_m: Floats) -> list[tuple[Floats, Array]]:
        counts = [job.options.cloud_points for job in batch.jobs_of(poses.frame_index)]
        folded = folded_clouds(batch.backend, poses.features.tolist(), counts)
        return [
            (cube.to_camera(points), parts) for cube, (points, parts) in zip(poses.regions.cubes(), folded, strict=True)
        ]

    def placements(self, batch: Batch, poses: Poses, hands: FittedHands) -> Floats:
        placements = np.tile(np.eye(3, 4), (len(poses), 1, 1))
        placements[..., 3] = -hands.points_m[:, 0]
        sizes: Floats = np.array([*map(batch.config.layout.size, hands.reported_joints_m)])
        return placements / sizes[:, None, None]

    def pixels(self, batch: Batch, poses: Poses, hands: FittedHands, reported_m: Floats) -> Floats:
        """As the network reads them. The fit would move them to suit a guess of depth, and smoothing sees no place."""
        views = [job.view for job in batch.jobs_of(poses.frame_index)]
        return np.array([*map(weak_pixels, views, poses.joints_m, poses.centre_m[:, 2])])

    def why_no_hand(self, job: Job) -> str:
        assert job.view.color is not None
        step, reason = (
            max(job.view.size) // 32 + 1,
            "no hand found; if it is small, crop the picture to it, or give a box",
        )
        red, green, blue = job.view.color[::step, ::step].reshape(-1, 3).T.astype(int)
        as_given, swapped = (((a > green + 8) & (green > b)).mean() for a, b in ((red, blue), (blue, red)))  # like skin
        return (
            f"{reason}. It is bluish, so if it is from OpenCV, turn BGR into RGB"
            if swapped > 2 * as_given + 0.03
            else reason
        )
