"""The networks as the named graphs that a bundle holds and a backend runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from handvox.hand.skeleton import JOINT_COUNT
from handvox.hand.template import template
from handvox.pipeline.pose import POSE_OUTPUTS
from handvox.pipeline.shrink import HEIGHT, WIDTH
from handvox.voxels.occupancy import SHAPE_GRID
from handvox.voxels.tsdf import GRID, VOXEL_SHAPES
from handvox_models.networks.layers import cell_centres
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.shape import CONTEXT_CHANNELS, SPANS, occupancy_grid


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


_COLUMNS, _TSDF, _MESH = VOXEL_SHAPES["columns"], VOXEL_SHAPES["tsdf"], (template().hand_vertex_count, 3)
_DETECTOR = Graph("detector", {"depth_m": (HEIGHT, WIDTH), "focal": ()}, ("votes",))
_SHAPED = {
    "surface": _MESH,
    "spans": (3 * SPANS, SHAPE_GRID, SHAPE_GRID),
    "context": (CONTEXT_CHANNELS, SHAPE_GRID // 2, SHAPE_GRID // 2),
    "front_z": (1, GRID, GRID),
}
DEPTH_GRAPHS = {
    "detector": _DETECTOR,
    "pose": Graph("pose", {"voxels": _COLUMNS, "aligned": ()}, POSE_OUTPUTS, lambda net, *x: tuple(net(*x)[:5])),
    "shape": Graph(
        "mesh",
        {"voxels": _COLUMNS, "joints": (JOINT_COUNT, 3), "posed": _MESH},
        tuple(_SHAPED),
        lambda nets, *x: tuple(nets.shape(*x)),
    ),
    "occupancy": Graph("mesh", {"spans": _SHAPED["spans"]}, ("occupancy",), _occupancy),
    "register": Graph("mesh", _SHAPED, ("vertices",), _register),
}

_POSED = {"voxels": _TSDF, "heatmaps": (JOINT_COUNT, *(GRID // 2,) * 3)}
PAPER_GRAPHS = {
    "detector": _DETECTOR,
    "pose": Graph(
        "pose", {"voxels": _TSDF, "aligned": ()}, (*POSE_OUTPUTS, "heatmaps"), lambda net, *x: tuple(net(*x))
    ),
    "surface": Graph("surface", _POSED, ("surface",)),
    "occupancy": Graph("occupancy", _POSED, ("occupancy",)),
    "register": Graph(
        "register", {"surface": _MESH, "occupancy": (SHAPE_GRID,) * 3}, ("vertices",), lambda net, *x: (net(*x)[-1],)
    ),
}
