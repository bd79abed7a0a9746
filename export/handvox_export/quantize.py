"""8-bit copies of the convolutional graphs, which a CPU runs about three times as fast."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.helper import make_node

from handvox.backends.base import Buffers
from handvox.backends.cpu import CpuBackend
from handvox.backends.onnx_edits import folded, hidden_nodes
from handvox.bundles.bundle import Bundle
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox_export.rounding import rounded
from handvox_models.evaluation.synthetic import held_out_photos
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.scenes import random_scene

WEIGHT_BITS = 7  # with 8, the fastest kernels overflow on x86 without VNNI
_CALIBRATION_SCENES, _KEPT_PERCENT = 80, 99.995


class _FarEnough(Exception):
    pass


class _Recorder(CpuBackend):
    """Runs no graph past the last that is wanted, since a large model is slow here."""

    def __init__(self, bundle: Bundle, wanted: Sequence[str]) -> None:
        super().__init__(bundle, 1, quantized=False)
        self.inputs: dict[str, list[Buffers]] = {graph: [] for graph in wanted}

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        for graph in graphs:
            if graph in self.inputs:
                self.inputs[graph] += [{key: each[key] for key in self._graphs[graph]["inputs"]} for each in samples]
            elif graph != "finder":  # which stays in floats, and comes first
                raise _FarEnough
        return super().run(graphs, samples)


class _Batches:
    def __init__(self, samples: list[Buffers]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, Any] | None:
        sample = next(self._samples, None)
        return None if sample is None else {name: value[None] for name, value in sample.items()}


def calibration_inputs(bundle: Bundle, graphs: Sequence[str]) -> dict[str, list[Buffers]]:
    """What the pipeline gives each graph on seeded scenes."""
    recorder, rng = _Recorder(bundle, graphs), np.random.default_rng(0)
    estimator = HandEstimator(bundle, recorder)
    if estimator.bundle.takes_pictures:
        for photo in held_out_photos(_CALIBRATION_SCENES, seed=1).spaced():
            estimator.estimate(photo.pixels)
        return recorder.inputs
    for _ in range(_CALIBRATION_SCENES):
        scene = random_scene(rng)
        depth = capture(rng, scene, zoom=min(640 / scene.width, 1), edited=True).depth
        with suppress(_FarEnough):
            estimator.estimate(depth.values, Camera(**vars(depth.pinhole)), mesh=estimator.has_mesh)
    return recorder.inputs


def _shapes(model: onnx.ModelProto) -> dict[str, list[int]]:
    values = onnx.shape_inference.infer_shapes(model).graph.value_info
    return {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values}


def _widen_stacks(model: onnx.ModelProto) -> None:
    """Give a convolution's stacked inputs blank channels up to a multiple of four, which the fastest kernels need."""
    graph, shapes = model.graph, _shapes(model)
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for stack in (node for node in graph.node if node.op_type == "Concat"):
        name = stack.output[0]
        users, shape = [node for node in graph.node if name in node.input], shapes.get(name, [])
        if [user.op_type for user in users] == ["Conv"] and len(shape) == 4 and (missing := -shape[1] % 4):
            stored = weights[users[0].input[1]]
            filters = np.pad(numpy_helper.to_array(stored), [(0, 0), (0, missing), (0, 0), (0, 0)])
            stored.CopyFrom(numpy_helper.from_array(filters, stored.name))
            stack.input.append(f"{name}.blank")
            graph.initializer.append(numpy_helper.from_array(np.zeros((1, missing, *shape[2:]), "f4"), stack.input[-1]))
    del graph.value_info[:]


def _enlarge_by_gathering(model: onnx.ModelProto, hidden: set[str]) -> None:
    """Double a map by copying whole pixels, then whole rows. ONNX Runtime's 8-bit Resize copies one byte at a time."""
    graph, shapes, nodes, unused = model.graph, _shapes(model), [], set[str]()
    for node in graph.node:
        if node.op_type != "Resize" or node.name not in hidden:
            nodes.append(node)
            continue
        name, (height, width) = node.name, shapes[node.input[0]][2:]
        for table, size in (("rows", height), ("columns", width)):
            graph.initializer.append(numpy_helper.from_array(np.arange(2 * size) // 2, f"{name}.{table}"))
        steps = [
            make_node("Transpose", node.input[:1], [f"{name}.pixels"], f"{name}.to_pixels", perm=(0, 2, 3, 1)),
            make_node("Gather", [f"{name}.pixels", f"{name}.columns"], [f"{name}.wide"], f"{name}.widen", axis=2),
            make_node("Gather", [f"{name}.wide", f"{name}.rows"], [f"{name}.tall"], f"{name}.heighten", axis=1),
            make_node("Transpose", [f"{name}.tall"], node.output, name, perm=(0, 3, 1, 2)),
        ]
        nodes += steps
        unused.update(node.input[1:])
        hidden.update(step.name for step in steps)
    del graph.node[:]
    graph.node.extend(nodes)
    unused.difference_update(name for node in nodes for name in node.input)
    for tensor in [each for each in graph.initializer if each.name in unused]:
        graph.initializer.remove(tensor)


def _round_filters(graph: onnx.GraphProto, nodes: set[str]) -> None:
    """Put these convolutions' weights on the very steps that ONNX Runtime then rounds them to."""
    names = {node.input[1] for node in graph.node if node.name in nodes and node.op_type == "Conv"}
    for tensor in (each for each in graph.initializer if each.name in names):
        codes, scales = rounded(numpy_helper.to_array(tensor), 2 ** (WEIGHT_BITS - 1))
        tensor.CopyFrom(numpy_helper.from_array(codes * scales, tensor.name))


def quantize(data: bytes, samples: list[Buffers], has_outliers: bool) -> bytes:
    """For batch 1, with norm layers folded, and activation ranges from `samples`.

    A network that starts from ImageNet `has_outliers`: rare activations of ten times the rest, which are cut off.
    """
    model = folded(data, batch=1)
    _round_filters(model.graph, hidden := hidden_nodes(model.graph))
    _enlarge_by_gathering(model, hidden)
    _widen_stacks(model)
    from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static  # once telemetry is off

    settings = {
        "per_channel": True,
        "reduce_range": True,
        "activation_type": QuantType.QUInt8,
        "calibrate_method": CalibrationMethod.Percentile if has_outliers else CalibrationMethod.MinMax,
        "extra_options": {"CalibPercentile": _KEPT_PERCENT},
        "nodes_to_quantize": sorted(hidden),
    }
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(None):
        logging.disable(logging.WARNING)  # it advises the folding that was just done
        try:
            quantize_static(model, Path(scratch) / "quantized.onnx", _Batches(samples), **settings)
        finally:
            logging.disable(logging.NOTSET)
        return (Path(scratch) / "quantized.onnx").read_bytes()
