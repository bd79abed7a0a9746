"""The few things that the streamed backend needs of a GPU, through numba-cuda."""

import warnings
from typing import Any, Protocol

import numpy as np

from handvox.errors import UnavailableError, needs_extra
from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VoxelKind


class Event(Protocol):
    def wait(self, stream: Any) -> None: ...

    def query(self) -> bool: ...

    def synchronize(self) -> None: ...


class Device:
    """Arrays are flat. Copies and launches return at once, and happen in their stream's order."""

    def __init__(self, extra: str) -> None:
        with needs_extra(extra, f"--backend {extra}"):
            import numba_cuda  # noqa: F401  (the copy of numba.cuda inside Numba is no longer kept up)
            from numba import cuda
        if not cuda.is_available():
            raise UnavailableError(f"--backend {extra} finds no NVIDIA GPU and driver; use --backend cpu")
        from handvox.voxels import tsdf_cuda

        warnings.filterwarnings("ignore", message="Grid size .* will likely result in GPU under-utilization")
        self._cuda, self._kernel, gpu = cuda, tsdf_cuda, cuda.get_current_device()
        self._weights = cuda.to_device(tsdf_cuda.FLAT_WEIGHTS)
        self.name = gpu.name.decode() if isinstance(gpu.name, bytes) else str(gpu.name)

    def stream(self) -> Any:
        return self._cuda.stream()

    def record(self, stream: Any) -> Event:
        event: Any = self._cuda.event(timing=False)
        event.record(stream)
        recorded: Event = event
        return recorded

    def attach(self) -> None:
        """Make the GPU's context current on the calling thread."""
        self._cuda.current_context()

    def allocate(self, size: int, dtype: Any, pinned: bool) -> Any:
        return (self._cuda.pinned_array if pinned else self._cuda.device_array)(size, dtype)

    def copy(self, target: Any, source: Any, stream: Any) -> None:
        if isinstance(target, np.ndarray):
            source.copy_to_host(target, stream)
        else:
            target.copy_to_device(source, stream)

    def voxelize(self, depth: DepthImage, cube: Cube, kind: VoxelKind, frame: Any, out: Any, stream: Any) -> None:
        launch = self._kernel.voxelize[self._kernel.BLOCKS, self._kernel.THREADS, stream]
        launch(frame, self._weights, out, *self._kernel.arguments(depth, cube, kind))

    @staticmethod
    def address(array: Any) -> int:
        return int(array.__cuda_array_interface__["data"][0])
