"""8-bit copies of the convolutional graphs, which a CPU runs about three times as fast."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from handvox.backends.base import Buffers
from handvox.backends.cpu import CpuBackend, runtime
from handvox.bundle import Bundle
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.scenes import random_scene

QUANTIZED_GRAPHS = ("detector", "pose", "shape")
_CALIBRATION_SCENES = 80
_LAYERS, _GLUE = ("Conv", "Gemm"), ("Add", "Relu", "Resize", "Slice", "Reshape")


class _Recorder(CpuBackend):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, 1, quantized=False)
        self.inputs: dict[str, list[Buffers]] = defaultdict(list)

    def run(self, graph: str, inputs: Sequence[Buffers]) -> list[Buffers]:
        self.inputs[graph] += inputs
        return super().run(graph, inputs)


class _Batches:
    def __init__(self, samples: list[Buffers]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, Any] | None:
        sample = next(self._samples, None)
        return None if sample is None else {name: value[None] for name, value in sample.items()}


def calibration_inputs(bundle: Bundle) -> dict[str, list[Buffers]]:
    """What the pipeline gives each graph on seeded scenes."""
    recorder, rng = _Recorder(bundle), np.random.default_rng(0)
    estimator = HandEstimator(bundle, recorder)
    for _ in range(_CALIBRATION_SCENES):
        scene = random_scene(rng)
        depth = capture(rng, scene, zoom=min(640 / scene.width, 1), edited=True).depth
        estimator.estimate(depth.values, Camera(**vars(depth.pinhole)), mesh=True)
    return recorder.inputs


def _reached(nodes: Iterable[Any], layers: set[str], forward: bool) -> set[str]:
    """The names of the nodes that come after one of `layers` or, going backward, before one."""
    tensors, names = set[str](), set[str]()
    for node in nodes:
        near, far = (node.input, node.output) if forward else (node.output, node.input)
        if tensors.intersection(near):
            names.add(node.name)
        if node.name in names or node.name in layers:
            tensors.update(far)
    return names


def _hidden_nodes(graph: onnx.GraphProto) -> list[str]:
    """All but the fixed input filters and the output layers, whose positions need their precision."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    layers = {
        node.name for node in graph.node if node.op_type in _LAYERS and min(shapes.get(node.input[1], [0])[:2]) > 1
    }
    later, earlier = _reached(graph.node, layers, True), _reached(reversed(graph.node), layers, False)
    glue = {node.name for node in graph.node if node.op_type in _GLUE} & later
    return sorted((layers | glue) & earlier)


def quantize(data: bytes, samples: list[Buffers]) -> bytes:
    """For batch 1, with norm layers folded, and activation ranges from `samples`."""
    onnxruntime = runtime()
    from onnxruntime.quantization import QuantType, quantize_static

    with tempfile.TemporaryDirectory() as scratch:
        folded, quantized = Path(scratch) / "folded.onnx", Path(scratch) / "quantized.onnx"
        options = onnxruntime.SessionOptions()
        options.add_free_dimension_override_by_name("batch", 1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        logging.disable(logging.WARNING)  # it advises the folding that was just done
        try:
            nodes = _hidden_nodes(onnx.load(folded).graph)
            quantize_static(
                folded,
                quantized,
                _Batches(samples),
                per_channel=True,
                activation_type=QuantType.QUInt8,
                nodes_to_quantize=nodes,
            )
        finally:
            logging.disable(logging.NOTSET)
        return quantized.read_bytes()
