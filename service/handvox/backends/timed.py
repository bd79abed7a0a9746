"""A backend that reports how long each call takes, and how long the host takes around them."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, Self

from handvox.backends.base import Backend, Buffers
from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VoxelKind

HOST = "host"  # the stage name of all that is not a backend's: decoding, placing regions, fitting, skinning, outputs
Observer = Callable[[str, float, int], None]  # takes a stage, its seconds, and how many samples or frames shared them


class TimedBackend:
    """A context manager around the work on one batch of so many `frames`."""

    def __init__(self, backend: Backend, observe: Observer, frames: int) -> None:
        self.name, self.device, self.precision = backend.name, backend.device, backend.precision
        self.batch_size, self._backend, self._observe, self._frames = backend.batch_size, backend, observe, frames

    def __enter__(self) -> Self:
        self._host_s = -perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self._observe(HOST, self._host_s + perf_counter(), self._frames)

    def voxelize(self, images: Sequence[DepthImage], cubes: Sequence[Cube], kind: VoxelKind) -> list[Any]:
        return self._timed("voxelize", perf_counter(), self._backend.voxelize(images, cubes, kind))

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        return self._timed("+".join(graphs), perf_counter(), self._backend.run(graphs, samples, fetch))

    def _timed(self, stage: str, started: float, answers: list[Any]) -> list[Any]:
        seconds = perf_counter() - started
        self._host_s -= seconds
        self._observe(stage, seconds, len(answers))
        return answers
