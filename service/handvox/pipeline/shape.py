"""Steps 4 and 5: a posed hand's occupancy and surface, and the registration of one to the other."""

from dataclasses import dataclass

import numpy as np

from handvox.arrays import Floats
from handvox.backends.base import Buffers, Run
from handvox.geometry import transformed
from handvox.hand.layout import Layout
from handvox.hand.model import PosedHand
from handvox.options import Registration
from handvox.pipeline.method import Method
from handvox.pipeline.search import Sighting
from handvox.pipeline.steps import Steps
from handvox.registration.laplacian import smoothed
from handvox.registration.nrga import nrga, nrga_by_segments
from handvox.voxels.occupancy import hand_occupancy


@dataclass(frozen=True, eq=False)
class Shape:
    vertices_m: Floats  # (V, 3) in the camera's space
    occupancy_logits: Floats | None  # (z, y, x) across the sighting's cube


def shape_inputs(method: Method, seen: Sighting, hand: PosedHand | None) -> dict[str, Floats]:
    """The aligned cube shows every hand as a right hand, which mirrors left hands in and out."""
    cube = seen.pose.cube
    if not (hand and method.fit):
        return dict(seen.buffers)
    to_cube = cube.axes.T * (2 / cube.size_m)
    shift = -(to_cube @ cube.centre_m)
    joints, posed = (
        transformed(each, to_cube, shift).astype(np.float32) for each in (hand.joints_m, hand.vertices_m())
    )
    return {**seen.buffers, "joints": joints, "posed": posed}


def estimate_shape(
    method: Method, seen: Sighting, hand: PosedHand | None, registration: Registration, *, occupancy: bool = False
) -> Steps[Shape]:
    buffers = shape_inputs(method, seen, hand)
    whole_grid = occupancy or registration not in ("gcn", "none")
    fetch = ["surface"] * (registration != "gcn") + ["occupancy"] * whole_grid
    buffers |= yield Run(method.shape_graphs, buffers, fetch)
    if whole_grid and "occupancy" not in buffers:  # `depth` reads it only at its nodes, and fills the grid on request
        buffers |= yield Run(["occupancy"], buffers, fetch=["occupancy"])
    vertices = yield from register(method.layout, buffers, registration)
    return Shape(seen.pose.cube.to_camera(vertices), buffers["occupancy"] if occupancy else None)


def register(layout: Layout, shaped: Buffers, registration: Registration) -> Steps[Floats]:
    """The `surface`, moved onto the `occupancy` (section 4.3), in cube coordinates."""
    vertices: Floats = shaped["surface"]
    if registration == "gcn":
        vertices = (yield Run(["register"], shaped, fetch=["vertices"]))["vertices"]
    elif registration == "dispvox":
        inputs = {**shaped, "surface_grid": hand_occupancy(vertices, layout).astype(np.float32)}
        vertices = vertices + smoothed((yield Run(["dispvox"], inputs, fetch=["moves"]))["moves"], layout)
    elif registration != "none":
        vertices = (nrga if registration == "nrga" else nrga_by_segments)(vertices, shaped["occupancy"], layout)
    return vertices
