"""ONNX Runtime and the Numba voxelizer, on the CPU."""

import os
from collections.abc import Sequence
from typing import Any

from llvmlite.binding import get_host_cpu_features

from handvox.backends.base import Buffers, Voxelize
from handvox.bundle import Bundle
from handvox.voxels.tsdf import tsdf_columns

_WORTH_THREADS = ("detector", "pose", "shape")  # the others' steps are too small to share out


def runtime() -> Any:
    """ONNX Runtime, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _overflows_in_int8() -> bool:
    """x86 processors without VNNI saturate in the fastest 8-bit kernels, and need slower ones."""
    features = get_host_cpu_features()
    return bool(features.get("sse2") and not (features.get("avx512vnni") or features.get("avxvnni")))


class CpuBackend:
    """Safe to call from many threads at once."""

    device = "cpu"
    batch_size = 1  # so that no frame waits for another

    def __init__(self, bundle: Bundle, threads: int, *, quantized: bool = True) -> None:
        files = bundle.graph_files(quantized)
        self.name = "cpu" if quantized else "cpu-fp32"
        self.precision = "fp32" if files == bundle.graph_files(False) else "int8"
        onnxruntime = runtime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_free_dimension_override_by_name("batch", 1)
        # Otherwise each graph's idle threads spin, and starve the next graph.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.x64quantprecision", "1" if _overflows_in_int8() else "0")
        self._sessions = {}
        for name, file in files.items():
            options.intra_op_num_threads = threads if name in _WORTH_THREADS else 1
            self._sessions[name] = onnxruntime.InferenceSession(bundle.read(file), options, ["CPUExecutionProvider"])
        self._outputs = {name: [out.name for out in session.get_outputs()] for name, session in self._sessions.items()}

    @staticmethod
    def voxelize(calls: Sequence[Voxelize]) -> list[Buffers]:
        return [{"columns": tsdf_columns(call.depth, call.cube)} for call in calls]

    def run(self, graph: str, inputs: Sequence[Buffers]) -> list[Buffers]:
        session, names = self._sessions[graph], self._outputs[graph]
        batches = (session.run(names, {name: value[None] for name, value in sample.items()}) for sample in inputs)
        return [{name: value[0] for name, value in zip(names, batch, strict=True)} for batch in batches]
