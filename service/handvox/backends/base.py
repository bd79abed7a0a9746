"""What the pipeline asks of a backend: to voxelize, and to run named graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube

Buffers = Mapping[str, Any]  # one sample's arrays, with no batch axis


@dataclass(frozen=True, eq=False)
class Voxelize:
    """Answered with the buffer `columns`."""

    depth: DepthImage
    cube: Cube
    name = "voxelize"


@dataclass(frozen=True, eq=False)
class Run:
    """Answered with the graph's outputs."""

    name: str
    inputs: Buffers


Call = Voxelize | Run


class Backend(Protocol):
    name: str
    device: str
    precision: str
    batch_size: int  # how many frames it pays to work on together

    def voxelize(self, calls: Sequence[Voxelize]) -> list[Buffers]: ...

    def run(self, graph: str, inputs: Sequence[Buffers]) -> list[Buffers]: ...
