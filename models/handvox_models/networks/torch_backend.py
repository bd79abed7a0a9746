"""Eager torch as a graph runner: the reference that every other backend must reproduce."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn

from handvox.backends.base import Buffers
from handvox.voxels.kinds import voxelize
from handvox_models.networks.graphs import Graph


class TorchBackend:
    """One graph after another, voxelizing on the CPU."""

    name, precision, batch_size = "torch", "fp32", 8
    voxelize = staticmethod(voxelize)

    def __init__(self, graphs: Mapping[str, Graph], networks: Mapping[str, nn.Module], device: str = "cpu") -> None:
        """`networks` are by stage, and on `device`."""
        self._graphs, self.networks, self.device = graphs, networks, device

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        outputs: dict[str, Any] = {}
        for graph in (self._graphs[name] for name in graphs):
            batch = {name: np.stack([sample[name] for sample in samples]) for name in graph.inputs}
            outputs |= graph.run(self.networks[graph.stage], batch)
        return [{name: rows[index] for name, rows in outputs.items()} for index in range(len(samples))]
