"""The few things that the streamed backend needs of a GPU, through numba-cuda."""

import logging
import math
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from handvox.errors import UnavailableError, needs_extra
from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VOXEL_SHAPES, VoxelKind

_OLDEST_CARD = (7, 5)
_NEEDS = "CUDA 13 needs a Turing card or newer, and driver 580 or newer. Or use --backend cpu"


class Event(Protocol):
    def wait(self, stream: Any) -> None: ...

    def query(self) -> bool: ...

    def synchronize(self) -> None: ...


def _is_a_fault(record: logging.LogRecord) -> bool:
    """numba-cuda logs each event that has not yet happened as an error."""
    return "CUDA_ERROR_NOT_READY" not in record.getMessage()


def numba_cuda(extra: str) -> Any:
    """NVIDIA's package, since the copy of numba.cuda inside Numba is no longer kept up."""
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this old name, which NumPy 2.5 dropped
    with needs_extra(extra, f"--backend {extra}"):
        import numba_cuda  # noqa: F401
        from numba import cuda
    return cuda


def _checked(outcome: tuple[Any, ...]) -> Any:
    """A driver's call gives its status, and then any value."""
    status, *values = outcome
    if status:
        raise UnavailableError(f"the CUDA driver failed with {status.name}; use --backend cpu")
    return values[0] if values else None


@dataclass(frozen=True, eq=False, slots=True)
class DeviceArray:
    """A stretch of a flat numba-cuda array. Slicing and copying those takes longer than the networks do."""

    block: Any
    dtype: np.dtype[Any]
    address: int
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> "DeviceArray":
        start, end, _ = part.indices(self.size)
        address = self.address + start * self.dtype.itemsize
        return DeviceArray(self.block, self.dtype, address, self.start + start, end - start)

    def in_numba(self) -> Any:
        return self.block[self.start : self.start + self.size]

    @property
    def __cuda_array_interface__(self) -> Any:
        return self.in_numba().__cuda_array_interface__


class Device:
    """Arrays are flat. Copies and launches return at once, and happen in their stream's order."""

    def __init__(self, extra: str) -> None:
        cuda = numba_cuda(extra)
        if not cuda.is_available():
            raise UnavailableError(f"--backend {extra} finds no NVIDIA GPU and driver; {_NEEDS}")
        gpu = cuda.get_current_device()
        if tuple(gpu.compute_capability) < _OLDEST_CARD:
            raise UnavailableError(f"--backend {extra} finds a GPU that is too old; {_NEEDS}")
        from cuda.bindings import driver

        from handvox.voxels import tsdf_cuda

        warnings.filterwarnings("ignore", message=".*Grid size .* GPU under-utilization")  # it may start in bold
        logging.getLogger("numba.cuda.cudadrv.driver").addFilter(_is_a_fault)
        self._cuda, self._driver, self._kernel = cuda, driver, tsdf_cuda
        self._weights = cuda.to_device(tsdf_cuda.FLAT_WEIGHTS)
        self.name = gpu.name.decode() if isinstance(gpu.name, bytes) else str(gpu.name)
        self._compile_voxelizer()

    def _compile_voxelizer(self) -> None:
        """For each type of frame, so that no request waits for it."""
        out, stream = self.allocate(math.prod(VOXEL_SHAPES["columns"]), np.float32, False), self.stream()
        for dtype in (np.uint16, np.float32):
            blank = DepthImage(np.zeros((8, 8), dtype), Pinhole(8, 8, 4, 4))
            self.copy(frame := self.allocate(blank.values.size, dtype, False), blank.values.ravel(), stream)
            self.voxelize(blank, Cube.facing(np.array([0.0, 0, 1]), 0.25), "columns", frame, out, stream)
            stream.synchronize()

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
        if pinned:
            return self._cuda.pinned_array(size, dtype)
        block = self._cuda.device_array(size, dtype)
        return DeviceArray(block, block.dtype, int(block.__cuda_array_interface__["data"][0]), 0, size)

    def copy(self, target: Any, source: Any, stream: Any) -> None:
        """Between arrays of one length and type, of which one may be the host's."""
        assert (len(target), target.dtype) == (len(source), source.dtype)
        if isinstance(target, np.ndarray):
            call = self._driver.cuMemcpyDtoHAsync
        else:
            call = self._driver.cuMemcpyHtoDAsync if isinstance(source, np.ndarray) else self._driver.cuMemcpyDtoDAsync
        _checked(call(self.address(target), self.address(source), len(target) * target.dtype.itemsize, int(stream)))

    def voxelize(self, depth: DepthImage, cube: Cube, kind: VoxelKind, frame: Any, out: Any, stream: Any) -> None:
        launch = self._kernel.voxelize[self._kernel.BLOCKS, self._kernel.THREADS, stream]
        launch(frame.in_numba(), self._weights, out.in_numba(), *self._kernel.arguments(depth, cube, kind))

    def captured(self, queue_work: Callable[[], None], stream: Any) -> Callable[[], None]:
        """The function that queues the same work as one CUDA graph, which saves a launch for each kernel."""
        driver = self._driver
        queue_work()  # a first run may take memory, which a capture cannot
        stream.synchronize()
        handle = driver.CUstream(int(stream))
        # Relaxed, since other threads may serve another model meanwhile.
        _checked(driver.cuStreamBeginCapture(handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            queue_work()
        finally:
            ended = driver.cuStreamEndCapture(handle)
        graph = _checked(ended)
        executable = _checked(driver.cuGraphInstantiate(graph, 0))
        _checked(driver.cuGraphDestroy(graph))

        def launch(_alive: object = queue_work) -> None:
            _checked(driver.cuGraphLaunch(executable, handle))

        weakref.finalize(launch, driver.cuGraphExecDestroy, executable).atexit = False
        return launch

    @staticmethod
    def address(array: Any) -> int:
        return int(array.ctypes.data if isinstance(array, np.ndarray) else array.address)
