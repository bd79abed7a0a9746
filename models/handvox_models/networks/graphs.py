"""The networks as the named graphs that a bundle holds and a backend runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from handvox.modalities import color_finder
from handvox.modalities.color_cloud import POINTS_A_RUN
from handvox.modalities.depth_views import CROP_PX, HEIGHT, WIDTH
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.poses import POSE_OUTPUTS
from handvox.voxels.kinds import VOXEL_SHAPES
from handvox.voxels.occupancy import SHAPE_GRID
from handvox.voxels.tsdf import GRID
from handvox_models.networks.color.net import CODE, ColorNet
from handvox_models.networks.layers import cell_centres
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.shape import CONTEXT_CHANNELS, SPANS, occupancy_grid

_OCCUPANCY = (SHAPE_GRID,) * 3


def _occupancy(_: MeshNets, spans: Tensor) -> tuple[Tensor, ...]:
    return (occupancy_grid(spans, cell_centres(SHAPE_GRID, spans.device)),)


def _register(nets: MeshNets, surface: Tensor, *volumes: Tensor) -> tuple[Tensor, ...]:
    return (surface + nets.registration.graph.to_vertices(nets.registration(surface, *volumes)[-1]),)


def _alone(network: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
    return (network(*inputs),)


@dataclass(frozen=True)
class Graph:
    stage: str  # whose weights it holds
    inputs: Mapping[str, tuple[int, ...]]  # shapes, less the batch
    outputs: tuple[str, ...]
    call: Callable[..., tuple[Tensor, ...]] = _alone

    def run(self, network: nn.Module, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """From batches of NumPy arrays to the same, in eager torch, on the network's device."""
        device = next(network.parameters()).device
        with torch.inference_mode():
            outputs = self.call(network, *(torch.as_tensor(inputs[key], device=device) for key in self.inputs))
        return {key: value.float().cpu().numpy() for key, value in zip(self.outputs, outputs, strict=True)}


DETECTOR_GRAPHS = {"detector": Graph("detector", {"depth_m": (HEIGHT, WIDTH), "focal": ()}, ("votes",))}
_FINDING_GRAPHS = DETECTOR_GRAPHS | {
    "verifier": Graph("verifier", {"crop_m": (CROP_PX, CROP_PX), "centre_z_m": ()}, ("verdict",))
}


def pose_graph(pipeline: PipelineConfig, outputs: tuple[str, ...] = POSE_OUTPUTS) -> Graph:
    inputs = {"voxels": VOXEL_SHAPES[pipeline.pose.voxels], "aligned": ()}
    return Graph("pose", inputs, outputs, lambda net, *x: tuple(net(*x)[: len(outputs)]))


def _dispvox_graph(pipeline: PipelineConfig) -> Graph:
    inputs = {"surface": pipeline.layout.vertices_m.shape, "surface_grid": _OCCUPANCY, "occupancy": _OCCUPANCY}
    return Graph("dispvox", inputs, ("moves",))


def depth_graphs(pipeline: PipelineConfig) -> dict[str, Graph]:
    mesh = pipeline.layout.vertices_m.shape
    posed = {"voxels": VOXEL_SHAPES[pipeline.pose.voxels], "joints": pipeline.layout.joints_m.shape}
    shaped = {
        "surface": mesh,
        "spans": (3 * SPANS, SHAPE_GRID, SHAPE_GRID),
        "context": (CONTEXT_CHANNELS, SHAPE_GRID // 2, SHAPE_GRID // 2),
        "front_z": (1, GRID, GRID),
    }
    posed |= {"posed": mesh} if pipeline.fit.enabled else {}
    return _FINDING_GRAPHS | {
        "pose": pose_graph(pipeline),
        "shape": Graph("mesh", posed, tuple(shaped), lambda nets, *x: tuple(nets.shape(*x))),
        "occupancy": Graph("mesh", {"spans": shaped["spans"]}, ("occupancy",), _occupancy),
        "register": Graph("mesh", shaped, ("vertices",), _register),
        "dispvox": _dispvox_graph(pipeline),
    }


def paper_graphs(pipeline: PipelineConfig) -> dict[str, Graph]:
    posed = {
        "voxels": VOXEL_SHAPES[pipeline.pose.voxels],
        "heatmaps": (len(pipeline.layout.joints_m), *(GRID // 2,) * 3),
    }
    shaped = {"surface": pipeline.layout.vertices_m.shape, "occupancy": _OCCUPANCY}
    return _FINDING_GRAPHS | {
        "guide": replace(pose_graph(pipeline.of_the_guide), stage="guide"),
        "pose": pose_graph(pipeline, (*POSE_OUTPUTS, "heatmaps")),
        "surface": Graph("surface", posed, ("surface",)),
        "occupancy": Graph("occupancy", posed, ("occupancy",)),
        "register": Graph("register", shaped, ("vertices",), lambda net, *x: (net(*x)[-1],)),
        "dispvox": _dispvox_graph(pipeline),
    }


def _color_pose(network: ColorNet, picture: Tensor, aligned: Tensor) -> tuple[Tensor, ...]:
    pose, code = network(picture, aligned)
    return (*pose[: len(POSE_OUTPUTS)], code)


def color_graphs(pipeline: PipelineConfig) -> dict[str, Graph]:
    side = pipeline.pose.crop_px
    folded = {"code": (CODE,), "joints": pipeline.layout.joints_m.shape, "template": (POINTS_A_RUN, 3)}
    return {
        "finder": Graph("finder", {"picture": (3, color_finder.HEIGHT, color_finder.WIDTH)}, ("votes",)),
        "pose": Graph("pose", {"picture": (3, side, side), "aligned": ()}, (*POSE_OUTPUTS, "code"), _color_pose),
        "cloud": Graph("pose", folded, ("cloud",), lambda net, *x: (net.cloud_decoder(*x),)),
    }
