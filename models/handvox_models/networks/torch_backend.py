"""Torch as a graph runner: the reference that every other backend must reproduce."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import nn

from handvox.backends.base import Buffers
from handvox.backends.cpu import CpuBackend
from handvox_models.networks.graphs import GRAPHS, run_graph


class TorchBackend:
    name, device, precision, batch_size = "torch", "cpu", "fp32", 8
    voxelize = staticmethod(CpuBackend.voxelize)

    def __init__(self, networks: Mapping[str, nn.Module]) -> None:
        """`networks` are by stage."""
        self._networks = networks

    def run(self, graph: str, inputs: Sequence[Buffers]) -> list[Buffers]:
        batch = {name: np.stack([sample[name] for sample in inputs]) for name in inputs[0]}
        outputs = run_graph(graph, self._networks[GRAPHS[graph].stage], batch)
        return [{name: rows[index] for name, rows in outputs.items()} for index in range(len(inputs))]
