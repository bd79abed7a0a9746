"""ONNX Runtime and the Numba voxelizer, on the CPU."""

import os
from collections.abc import Sequence

from handvox.backends.base import Buffers, Voxelize
from handvox.bundle import Bundle
from handvox.voxels.tsdf import tsdf_columns


class CpuBackend:
    """Safe to call from many threads at once."""

    name, device, precision = "cpu", "cpu", "fp32"
    batch_size = 1  # a batch takes as long as its frames one by one, and makes the first wait for the last

    def __init__(self, bundle: Bundle, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_free_dimension_override_by_name("batch", 1)
        # Otherwise each graph's idle threads spin, and starve the next graph.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._sessions = {
            name: onnxruntime.InferenceSession(bundle.read(f"{name}.onnx"), options, ["CPUExecutionProvider"])
            for name in bundle.graph_names
        }
        self._outputs = {name: [out.name for out in session.get_outputs()] for name, session in self._sessions.items()}

    @staticmethod
    def voxelize(calls: Sequence[Voxelize]) -> list[Buffers]:
        return [{"columns": tsdf_columns(call.depth, call.cube)} for call in calls]

    def run(self, graph: str, inputs: Sequence[Buffers]) -> list[Buffers]:
        session, names = self._sessions[graph], self._outputs[graph]
        batches = (session.run(names, {name: value[None] for name, value in sample.items()}) for sample in inputs)
        return [{name: value[0] for name, value in zip(names, batch, strict=True)} for batch in batches]
