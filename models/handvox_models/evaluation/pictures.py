"""One labelled picture through the `color` pipeline, and its errors."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from handvox.estimator import HandEstimator
from handvox.frames.frame import Frame
from handvox.hand.layout import own_layout
from handvox.numerics.arrays import Floats
from handvox.numerics.geometry import farthest_first
from handvox.options import Options
from handvox.pipeline.stages import estimate_hands
from handvox_models.datasets.base import Answer
from handvox_models.datasets.pictures import Photo
from handvox_models.evaluation.measure import Centre, Outcome, aligned_mm, mean_mm

CLOUD_POINTS = 512
_BOX_SCALE = 1.5
_SIGHT_LINE_M, _IN_FRONT_M, _STEEPEST = 0.006, 0.006, 3


def camera_facing(points_m: Floats) -> Floats:
    """The points that have no other well in front of them."""
    across_m, behind_m = cdist(points_m[:, :2], points_m[:, :2]), points_m[:, 2:] - points_m[:, 2]
    facing: Floats = points_m[~((across_m < _SIGHT_LINE_M) & (behind_m > _IN_FRONT_M + _STEEPEST * across_m)).any(1)]
    return facing


def cloud_distances(a_m: Floats, b_m: Floats) -> tuple[float, float]:
    """Equation 1 in mm², and equation 2, exact, in mm a point. For that, the larger cloud is thinned evenly."""
    squares = cdist(a_m, b_m, "sqeuclidean") * 1e6
    count = min(squares.shape)
    apart = np.sqrt(squares[np.ix_(farthest_first(a_m, count), farthest_first(b_m, count))])
    return float(squares.min(0).mean() + squares.min(1).mean()), float(apart[linear_sum_assignment(apart)].mean())


@dataclass(frozen=True)
class PictureExaminer:
    """The answer is put on the labelled wrist and scaled to the labelled hand, since a picture shows neither."""

    estimator: HandEstimator
    centre: Centre = "detector"
    registration: str = "none"

    def measure(self, photo: Photo, *, labelled: bool = True) -> Outcome:
        truth, options = photo.hands[0] if photo.hands else None, Options(cloud=True, cloud_points=CLOUD_POINTS)
        job = self.estimator.modality.job(Frame(color=photo.pixels), None, options, 1)
        if truth and self.centre != "detector":
            low, high = truth.pixels.min(0), truth.pixels.max(0)
            job.box = (low + high) / 2 + np.array([[-0.5], [0.5]]) * (high - low).max() * _BOX_SCALE
            job.side_hint, job.insist = (truth.is_right, True) if self.centre == "truth" else (None, False)
        (hands,) = estimate_hands(self.estimator.batch([job]))
        if truth is None or not hands:
            return Outcome(Answer(photo.name), {"found_%": 0.0} if truth else {"extra_%": 100.0 * bool(hands)})
        (hand,) = hands
        assert hand.cloud
        wrist_m, size = truth.truth.joints_m[0], own_layout().size(truth.truth.joints_m)
        joints_m, truth_m = hand.joints * size, truth.truth.joints_m - wrist_m
        figures = {
            "found_%": 100.0,
            "side_%": 100.0 * ((hand.side == "right") == truth.is_right),
            "joints_mm": mean_mm(joints_m, truth_m),
            "aligned_joints_mm": aligned_mm(joints_m, truth_m),
            "pixels_px": mean_mm(hand.pixels, truth.pixels) / 1000,
        }
        clouds = hand.cloud.points * size, truth.cloud(CLOUD_POINTS)[0] - wrist_m
        for name, (ours_m, theirs_m) in (("", clouds), ("facing_", map(camera_facing, clouds))):
            figures |= dict(
                zip((f"{name}chamfer_mm2", f"{name}emd_mm"), cloud_distances(ours_m, theirs_m), strict=True)
            )
        answer = Answer(photo.name, joints_m, pixels=hand.pixels)
        return Outcome(answer, figures, np.linalg.norm(joints_m - truth_m, axis=1) * 1000)
