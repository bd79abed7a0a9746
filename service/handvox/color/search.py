"""From a picture to its hand's pose and side."""

from functools import partial

import numpy as np

from handvox.arrays import Array, Floats
from handvox.backends.base import Run
from handvox.color.crop import around_box, around_hand, cropped
from handvox.options import Options
from handvox.pipeline.method import Method
from handvox.pipeline.pose import POSE_OUTPUTS, Pose
from handvox.pipeline.search import Glance, Sighting, confirm
from handvox.pipeline.steps import Steps
from handvox.voxels.cube import Cube


def _read(pixels: Array, method: Method, cube: Cube, aligned: bool) -> Steps[Sighting]:
    inputs = {"picture": cropped(pixels, cube, method.crop_px or 0), "aligned": np.array(aligned, np.float32)}
    outputs = yield Run(["pose"], inputs, fetch=POSE_OUTPUTS)
    return Sighting.of(method, Pose.read(outputs, cube), outputs)


def look_at(pixels: Array, method: Method, joints: Floats, is_right: bool) -> Steps[Sighting]:
    """Read the hand that is expected at these joints."""
    return (yield from _read(pixels, method, around_hand(method, joints, is_right), aligned=True))


def find_hand(
    pixels: Array,
    method: Method,
    box: Floats | None,
    is_right: bool | None,
    min_score: float = Options.min_score,
    *,
    insist: bool = False,
) -> Steps[Sighting | None]:
    """Look at the whole picture or the `box`, then at the hand; and at its mirror image if its side is in doubt."""
    corners = np.array([[0, 0], pixels.shape[1::-1]]) - [[0.0], [1.0]] if box is None else box
    first = (yield from _read(pixels, method, around_box(corners), aligned=False)).pose
    look = partial(look_at, pixels, method)
    seen = yield from confirm(method, Glance.of(method, first), look, is_right, insist=insist)
    return seen if seen and (insist or seen.score >= min_score) else None
