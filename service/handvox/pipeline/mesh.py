"""Each hand's occupancy and surface (HandVoxNet++, section 4.2), and the registration of one to the other (4.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handvox.backends.base import Backend
from handvox.hand.layout import Layout
from handvox.hand.skeleton import JOINT_POINTS
from handvox.hand.skinning import skin_hands
from handvox.numerics.arrays import Array, Floats
from handvox.options import Options, Registration
from handvox.pipeline.batch import Batch
from handvox.pipeline.poses import FittedHands, Poses
from handvox.registration.laplacian import smoothed
from handvox.registration.nrga import nrga, nrga_by_segments
from handvox.voxels.occupancy import hand_occupancy

Shape = dict[str, Any]  # the shape networks' inputs and outputs for one hand, in its region's coordinates


@dataclass(eq=False)
class Surface:
    """What one hand has beyond its skeleton."""

    points_m: dict[str, Floats] = field(default_factory=dict)  # `vertices` and `cloud`, in the camera's space
    cloud_parts: Array | None = None
    occupancy_logits: Floats | None = None  # (z, y, x) across its region


def _registration(batch: Batch, options: Options) -> Registration:
    return options.registration if (options.mesh or options.cloud) and batch.config.shape.graphs else "none"


def estimate_shapes(batch: Batch, poses: Poses, hands: FittedHands) -> dict[int, Shape]:
    """By row, for the hands whose callers ask for a mesh, a cloud or the occupancy."""
    asked = {row: job.options for row, job in enumerate(batch.jobs_of(poses.frame_index))}
    asked = {row: options for row, options in asked.items() if options.mesh or options.cloud or options.occupancy}
    if not asked:
        return {}
    graphs, poses, hands = batch.config.shape.graphs, poses.keep([*asked]), hands.keep([*asked])
    shapes = [dict(features) for features in poses.features]
    if batch.config.fit.enabled or not graphs:
        skins_m = skin_hands(hands.skinning, hands.shape)
        local = poses.regions.from_camera(np.concatenate([hands.joints_m, skins_m], 1)).astype(np.float32)
        for shape, points in zip(shapes, local, strict=True):
            shape["joints"], shape["posed" if graphs else "surface"] = (
                points[: len(JOINT_POINTS)],
                points[len(JOINT_POINTS) :],
            )
    if graphs:
        kinds = [_registration(batch, options) for options in asked.values()]
        gridded = [
            shape
            for shape, kind, options in zip(shapes, kinds, asked.values(), strict=True)
            if options.occupancy or kind not in ("gcn", "none")
        ]
        fetch = [name for name, needed in (("surface", set(kinds) != {"gcn"}), ("occupancy", gridded)) if needed]
        _extend(batch.backend, graphs, shapes, fetch)
        if gridded and "occupancy" not in graphs:  # `depth` reads it only at its nodes, and fills the grid on request
            _extend(batch.backend, ["occupancy"], gridded, ["occupancy"])
    return dict(zip(asked, shapes, strict=True))


def _extend(backend: Backend, graphs: Sequence[str], shapes: list[Shape], fetch: list[str]) -> None:
    for shape, outputs in zip(shapes, backend.run(graphs, shapes, fetch), strict=True):
        shape.update(outputs)


def register_shapes(batch: Batch, poses: Poses, shapes: dict[int, Shape]) -> list[Surface]:
    """For every hand. The ones without a shape have an empty surface."""
    surfaces, options = (
        [Surface() for _ in range(len(poses))],
        [job.options for job in batch.jobs_of(poses.frame_index)],
    )
    by_kind: dict[Registration, list[int]] = {}
    for row, shape in shapes.items():
        by_kind.setdefault(_registration(batch, options[row]), []).append(row)
        surfaces[row].occupancy_logits = shape["occupancy"] if options[row].occupancy else None
    for kind, rows in by_kind.items():
        vertices = register(batch.backend, batch.config.layout, [shapes[row] for row in rows], kind)
        for row, vertices_m in zip(rows, poses.regions.keep(rows).to_camera(vertices), strict=True):
            surfaces[row].points_m["vertices"] = vertices_m
    if rows := [row for row in shapes if options[row].cloud]:
        meshes_m = np.array([surfaces[row].points_m["vertices"] for row in rows])
        for row, cloud in zip(rows, batch.modality.clouds(batch, poses.keep(rows), meshes_m), strict=True):
            surfaces[row].points_m["cloud"], surfaces[row].cloud_parts = cloud
    return surfaces


def register(backend: Backend, layout: Layout, shapes: Sequence[Shape], kind: Registration) -> Floats:
    """(N, V, 3): each `surface`, moved onto its `occupancy`."""
    if kind == "gcn":
        return np.array([outputs["vertices"] for outputs in backend.run(["register"], shapes, ["vertices"])])
    if kind == "dispvox":
        inputs = [
            shape | {"surface_grid": hand_occupancy(shape["surface"], layout).astype(np.float32)} for shape in shapes
        ]
        moves = [smoothed(outputs["moves"], layout) for outputs in backend.run(["dispvox"], inputs, ["moves"])]
        return np.array([shape["surface"] + move for shape, move in zip(shapes, moves, strict=True)])
    if kind == "none":
        return np.array([shape["surface"] for shape in shapes])
    method = nrga if kind == "nrga" else nrga_by_segments
    return np.array([method(shape["surface"], shape["occupancy"], layout) for shape in shapes])
