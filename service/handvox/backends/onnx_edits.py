"""Changes of precision in an ONNX graph. Needs the `onnx` package, so only export and TensorRT's builder use it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

from handvox.backends.cpu import runtime

_LAYERS = ("Conv", "ConvTranspose", "Gemm")
_GLUE = ("Add", "Relu", "Resize", "Slice", "Reshape", "MaxPool", "LeakyRelu")


def folded(data: bytes, batch: int | None = None) -> onnx.ModelProto:
    """The graph with its casts and norm layers folded into float32 weights, in standard operators."""
    onnxruntime = runtime()
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        if batch:
            options.add_free_dimension_override_by_name("batch", batch)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch) / "folded.onnx")
        onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    standard = [entry for entry in model.opset_import if not entry.domain]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    return model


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


def hidden_nodes(graph: onnx.GraphProto) -> set[str]:
    """The layers and what joins them, less the fixed input filters and the output layers, which hold positions."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    weighted = [(node.name, shapes.get(node.input[1])) for node in graph.node if node.op_type in _LAYERS]
    layers = {name for name, shape in weighted if shape and shape[0] * shape[1] > 3}
    later, earlier = _reached(graph.node, layers, True), _reached(reversed(graph.node), layers, False)
    return (layers | ({node.name for node in graph.node if node.op_type in _GLUE} & later)) & earlier


def in_half(data: bytes) -> bytes:
    """The graph with its hidden layers in fp16. Inputs, outputs, soft-argmax and coordinates stay fp32."""
    model = onnx.shape_inference.infer_shapes(folded(data))
    graph, hidden, nodes = model.graph, hidden_nodes(model.graph), []
    floats = {
        value.name
        for value in (*graph.input, *graph.value_info)
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    floats |= {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    halves: set[str] = set()
    wanted = {name for node in graph.node if node.name not in hidden for name in node.input}
    wanted |= {value.name for value in graph.output}
    for node in graph.node:
        if node.name not in hidden or node.input[0] not in floats:
            nodes.append(node)
            continue
        for index, name in enumerate(node.input[: 1 if node.op_type == "Resize" else None]):  # its scales stay fp32
            if name in floats:
                if name not in halves:
                    nodes.append(helper.make_node("Cast", [name], [f"{name}.half"], to=TensorProto.FLOAT16))
                    halves.add(name)
                node.input[index] = f"{name}.half"
        result, node.output[0] = node.output[0], f"{node.output[0]}.half"
        nodes.append(node)
        halves.add(result)
        if result in wanted:
            nodes.append(helper.make_node("Cast", [node.output[0]], [result], to=TensorProto.FLOAT))
    edited = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(edited, opset_imports=model.opset_import, ir_version=model.ir_version).SerializeToString()
