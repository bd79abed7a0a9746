"""The networks as the named graphs that a bundle holds and a backend runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from handvox.hand.skeleton import JOINT_COUNT
from handvox.hand.template import template
from handvox.pipeline.shrink import HEIGHT, WIDTH
from handvox.voxels.occupancy import SHAPE_GRID
from handvox.voxels.tsdf import COLUMN_SUMS, GRID
from handvox_models.networks.layers import cell_centres
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.shape import CONTEXT_CHANNELS, SPANS, occupancy_grid


def _occupancy(_: MeshNets, spans: Tensor) -> tuple[Tensor, ...]:
    return (occupancy_grid(spans, cell_centres(SHAPE_GRID).to(spans.device)),)


def _register(nets: MeshNets, surface: Tensor, *volumes: Tensor) -> tuple[Tensor, ...]:
    return (surface + nets.registration.graph.to_vertices(nets.registration(surface, *volumes)[-1]),)


@dataclass(frozen=True)
class Graph:
    stage: str  # whose weights it holds
    inputs: Mapping[str, tuple[int, ...]]  # shapes, less the batch
    outputs: tuple[str, ...]
    call: Callable[..., tuple[Tensor, ...]]


_COLUMNS, _MESH = (COLUMN_SUMS, GRID, GRID), (template().hand_vertex_count, 3)
_SHAPED = {
    "surface": _MESH,
    "spans": (3 * SPANS, SHAPE_GRID, SHAPE_GRID),
    "context": (CONTEXT_CHANNELS, SHAPE_GRID // 2, SHAPE_GRID // 2),
    "front_z": (1, GRID, GRID),
}
GRAPHS = {
    "detector": Graph("detector", {"depth_m": (HEIGHT, WIDTH), "focal": ()}, ("votes",), lambda net, *x: (net(*x),)),
    "pose": Graph(
        "pose",
        {"columns": _COLUMNS, "aligned": ()},
        ("joints", "log_errors", "palm", "angles", "logits"),
        lambda net, *x: tuple(net(*x)[:5]),
    ),
    "shape": Graph(
        "mesh",
        {"columns": _COLUMNS, "joints": (JOINT_COUNT, 3), "posed": _MESH},
        tuple(_SHAPED),
        lambda nets, *x: tuple(nets.shape(*x)),
    ),
    "occupancy": Graph("mesh", {"spans": _SHAPED["spans"]}, ("logits",), _occupancy),
    "register": Graph("mesh", _SHAPED, ("vertices",), _register),
}


def run_graph(name: str, network: nn.Module, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Run a graph in torch, from NumPy arrays to NumPy arrays."""
    graph = GRAPHS[name]
    with torch.inference_mode():
        outputs = graph.call(network, *(torch.as_tensor(inputs[key]) for key in graph.inputs))
    return {key: value.float().numpy() for key, value in zip(graph.outputs, outputs, strict=True)}
