"""ONNX Runtime and the Numba voxelizer, on the CPU."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

from llvmlite.binding import get_host_cpu_features

from handvox.backends.base import Buffers
from handvox.bundles.bundle import INT8_ENDING, Bundle
from handvox.frames.pinhole import DepthImage
from handvox.system.helpers import shared_map
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VoxelKind, voxelize

# These graphs' steps are too small to share out, so each thread takes whole samples.
_SMALL_GRAPHS = {
    "depth": {"verifier", "shape", "register"},
    "paper": {"verifier"},
    "color": {"cloud"},
}


def runtime() -> Any:
    """ONNX Runtime, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _overflows_in_int8() -> bool:
    """x86 processors without VNNI saturate in the fastest 8-bit kernels, unless weights have only 7 bits."""
    features = get_host_cpu_features()
    return bool(features.get("sse2") and not (features.get("avx512vnni") or features.get("avxvnni")))


def _session_options(threads: int, weight_bits: int) -> Any:
    options = runtime().SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    options.add_free_dimension_override_by_name("batch", 1)
    # Otherwise each graph's idle threads spin, and starve the next graph.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    needs_slow_kernels = weight_bits == 8 and _overflows_in_int8()
    options.add_session_config_entry("session.x64quantprecision", "1" if needs_slow_kernels else "0")
    return options


_backends: WeakSet["CpuBackend"] = WeakSet()


def _keep_inherited_sessions() -> None:
    """A session's threads are not forked with it, and destroying it would wait for them for ever."""
    for backend in _backends:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend._sessions))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited_sessions)


class CpuBackend:
    """Safe to call from many threads at once."""

    device = "cpu"
    _providers: Sequence[Any] = ("CPUExecutionProvider",)
    batch_size = 1  # so that no frame waits for another

    def __init__(self, bundle: Bundle, threads: int, *, quantized: bool = True) -> None:
        files = bundle.graph_files(quantized)
        self.name = "cpu" if quantized else "cpu-fp32"
        self.precision = "fp32" if files == bundle.graph_files(False) else "int8"
        onnxruntime = runtime()
        self._sessions, self._graphs = {}, bundle.manifest["graphs"]
        weight_bits = bundle.manifest.get("int8_weight_bits", 8)
        self._threads, self._small = threads, _SMALL_GRAPHS[bundle.manifest["kind"]]
        for name, file in files.items():
            options = _session_options(1 if name in self._small else threads, weight_bits)
            if file.endswith(INT8_ENDING) and bundle.manifest.get("shared_weights"):
                weights = bundle.read(f"{name}.onnx")
                options.add_external_initializers_from_files_in_memory([f"{name}.onnx"], [weights], [len(weights)])
            self._sessions[name] = onnxruntime.InferenceSession(bundle.read(file), options, self._providers)
        _backends.add(self)

    def voxelize(self, images: Sequence[DepthImage], cubes: Sequence[Cube], kind: VoxelKind) -> list[Any]:
        return voxelize(images, cubes, kind, self._threads)

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        def outputs(inputs: Buffers) -> Buffers:
            return dict(output for graph in graphs for output in self._run(graph, inputs))

        return shared_map(outputs, samples, self._threads if self._small.issuperset(graphs) else 1)

    def _run(self, graph: str, inputs: Buffers) -> Iterator[tuple[str, Any]]:
        names = self._graphs[graph]
        batch = self._sessions[graph].run(
            list(names["outputs"]), {name: inputs[name][None] for name in names["inputs"]}
        )
        return zip(names["outputs"], (rows[0] for rows in batch), strict=True)
