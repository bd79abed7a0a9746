"""Steps 4 and 5: a posed hand's occupancy and surface, and the registration of one to the other."""

from dataclasses import dataclass, replace

import numpy as np

from handvox.arrays import Floats
from handvox.backends.base import Run
from handvox.hand.model import PosedHand
from handvox.pipeline.search import Sighting
from handvox.pipeline.steps import Steps


@dataclass(frozen=True, eq=False)
class Shape:
    vertices_m: Floats  # (V, 3) in the camera's space
    occupancy_logits: Floats  # (z, y, x) across the sighting's cube


def estimate_shape(seen: Sighting, hand: PosedHand, *, register: bool) -> Steps[Shape]:
    """The aligned cube shows every hand as a right hand, which mirrors left hands in and out."""
    cube = seen.pose.cube
    in_cube = replace(
        hand, palm_axes=cube.axes.T @ hand.palm_axes * (2 / cube.size_m), wrist_m=cube.from_camera(hand.wrist_m)
    )
    inputs = {"columns": seen.columns, "joints": in_cube.joints_m.astype(np.float32), "posed": in_cube.vertices_m()}
    shaped = yield Run("shape", inputs)
    vertices = (yield Run("register", shaped))["vertices"] if register else shaped["surface"]
    return Shape(cube.to_camera(vertices), shaped["occupancy"])
