"""What the pipeline asks of a backend: to voxelize, and to run named graphs, for many samples in one call."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VoxelKind

Buffers = Mapping[str, Any]  # one sample's arrays by name, with no batch axis


class Backend(Protocol):
    name: str
    device: str
    precision: str
    batch_size: int  # how many frames it pays to work on together

    def voxelize(self, images: Sequence[DepthImage], cubes: Sequence[Cube], kind: VoxelKind) -> list[Any]:
        """The voxels of each cube in its image. They may stay on a device."""

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        """Each sample's outputs of these graphs, which may run side by side. A graph takes the inputs that it names.

        The outputs in `fetch` are NumPy arrays. The others may stay on a device, and are good only as later inputs.
        """
