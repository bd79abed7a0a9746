"""A second opinion on a possible hand, from its surroundings: above all, whether a forearm leads to it."""

from dataclasses import dataclass

import numpy as np

from handvox.arrays import Floats
from handvox.backends.base import Run
from handvox.frames.pinhole import DepthImage
from handvox.pipeline.steps import Steps

CROP_PX, CROP_M = 88, 0.6
_OFFSETS = (np.arange(CROP_PX) + 0.5) / CROP_PX - 0.5


@dataclass(frozen=True)
class Verdict:
    hand_logit: float
    right_logit: float  # that it is a right hand, as the picture shows it


NO_VERDICT = Verdict(0.0, 0.0)  # of a model without a verifier


def surroundings(depth: DepthImage, centre_m: Floats, size_m: float = CROP_M) -> dict[str, Floats]:
    """The verifier's inputs: the depth (88, 88) in metres across `size_m` around a point, and that point's depth."""
    (x_m, y_m, z_m), pinhole = centre_m.tolist(), depth.pinhole
    z_m, across_m = max(z_m, 0.05), _OFFSETS * size_m
    columns = np.floor((across_m + x_m) * (pinhole.fx / z_m) + (pinhole.cx + 0.5)).astype(np.int64)
    rows = np.floor((across_m + y_m) * (pinhole.fy / z_m) + (pinhole.cy + 0.5)).astype(np.int64)
    return {"crop_m": depth.sample_m(rows, columns), "centre_z_m": np.array(z_m, np.float32)}


def verify(depth: DepthImage, centre_m: Floats) -> Steps[Verdict]:
    """It is told only a place, so no imagined pose can sway it."""
    outputs = yield Run(["verifier"], surroundings(depth, centre_m), fetch=["verdict"])
    return Verdict(*outputs["verdict"].tolist())
