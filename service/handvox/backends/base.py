"""What the pipeline asks of a backend: to voxelize, and to run named graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VoxelKind

Buffers = Mapping[str, Any]  # one sample's arrays, with no batch axis


@dataclass(frozen=True, eq=False)
class Voxelize:
    """Answered with the buffer `voxels`."""

    depth: DepthImage
    cube: Cube
    kind: VoxelKind
    name = "voxelize"


@dataclass(frozen=True, eq=False)
class Run:
    """Answered with the outputs of `graphs`, which may run side by side. Each takes the inputs that it names.

    The outputs in `fetch` are NumPy arrays. The others may stay on a device, and are good only as later inputs.
    """

    graphs: Sequence[str]
    inputs: Buffers
    fetch: Sequence[str] = ()

    @property
    def name(self) -> str:
        return "+".join(self.graphs)


Call = Voxelize | Run


class Backend(Protocol):
    name: str
    device: str
    precision: str
    batch_size: int  # how many frames it pays to work on together

    def voxelize(self, calls: Sequence[Voxelize]) -> list[Buffers]: ...

    def run(self, calls: Sequence[Run]) -> list[Buffers]:
        """All of `calls` name the same graphs."""
        ...
