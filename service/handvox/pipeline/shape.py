"""Steps 4 and 5: a posed hand's occupancy and surface, and the registration of one to the other."""

from dataclasses import dataclass, replace

import numpy as np

from handvox.arrays import Floats
from handvox.backends.base import Run
from handvox.hand.model import PosedHand
from handvox.pipeline.method import Method
from handvox.pipeline.search import Sighting
from handvox.pipeline.steps import Steps


@dataclass(frozen=True, eq=False)
class Shape:
    vertices_m: Floats  # (V, 3) in the camera's space
    occupancy_logits: Floats | None  # (z, y, x) across the sighting's cube


def estimate_shape(
    method: Method, seen: Sighting, hand: PosedHand, *, register: bool, occupancy: bool = False
) -> Steps[Shape]:
    """The aligned cube shows every hand as a right hand, which mirrors left hands in and out."""
    cube, buffers = seen.pose.cube, dict(seen.buffers)
    if method.fit:
        axes = cube.axes.T @ hand.palm_axes * (2 / cube.size_m)
        in_cube = replace(hand, palm_axes=axes, wrist_m=cube.from_camera(hand.wrist_m))
        buffers |= {"joints": in_cube.joints_m.astype(np.float32), "posed": in_cube.vertices_m()}
    buffers |= yield Run(method.shape_graphs, buffers, fetch=["surface"] * (not register) + ["occupancy"] * occupancy)
    if occupancy and "occupancy" not in buffers:  # `depth` reads it only at its nodes, and fills the grid on request
        buffers |= yield Run(["occupancy"], buffers, fetch=["occupancy"])
    vertices = (yield Run(["register"], buffers, fetch=["vertices"]))["vertices"] if register else buffers["surface"]
    return Shape(cube.to_camera(vertices), buffers["occupancy"] if occupancy else None)
