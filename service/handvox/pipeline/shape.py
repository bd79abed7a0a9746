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
    occupancy_logits: Floats | None  # (z, y, x) across the sighting's cube


def estimate_shape(seen: Sighting, hand: PosedHand, *, register: bool, occupancy: bool = False) -> Steps[Shape]:
    """The aligned cube shows every hand as a right hand, which mirrors left hands in and out."""
    cube = seen.pose.cube
    in_cube = replace(
        hand, palm_axes=cube.axes.T @ hand.palm_axes * (2 / cube.size_m), wrist_m=cube.from_camera(hand.wrist_m)
    )
    inputs = {"columns": seen.columns, "joints": in_cube.joints_m.astype(np.float32), "posed": in_cube.vertices_m()}
    shaped = yield Run("shape", inputs)
    vertices = (yield Run("register", shaped))["vertices"] if register else shaped["surface"]
    # Registration reads the occupancy only at its nodes, so the whole grid is filled only on request.
    logits = (yield Run("occupancy", {"spans": shaped["spans"]}))["logits"] if occupancy else None
    return Shape(cube.to_camera(vertices), logits)
