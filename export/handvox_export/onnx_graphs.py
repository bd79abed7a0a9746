"""Torch networks to ONNX graphs."""

import logging
import warnings

import numpy as np
import onnx
import onnx_ir
import torch
from onnx import numpy_helper
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript.optimizer import optimize_ir
from torch import Tensor, nn

from handvox_export.rounding import rounded
from handvox_models.networks.graphs import Graph

SCALE_ENDING = ".scale"
_PREFIX, _LEAST_IN_BYTES = "network.", 30_000


class _Exported(nn.Module):
    def __init__(self, network: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.network, self._call = network, graph.call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._call(self.network, *inputs)


def to_onnx(graph: Graph, network: nn.Module, in_bytes: bool = False) -> bytes:
    """Norm layers stay unfolded, and initializers keep their `state_dict` names, so that the file can be trained on."""
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _Exported(network, graph).eval(),
            tuple(torch.rand(2, *shape) for shape in graph.inputs.values()),
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_shapes=(tuple({0: batch} for _ in graph.inputs),),
            opset_version=20,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    _simplify(program.model, set(network.state_dict()))
    model = program.model_proto
    _store_weights(model.graph, {key for key, value in network.named_parameters() if value.ndim > 1}, in_bytes)
    return model.SerializeToString()


def _simplify(model: onnx_ir.Model, weights: set[str]) -> None:
    """Fold all but the weights, which pass for inputs meanwhile. Drop stack traces, which name this machine's files."""
    graph = model.graph
    hidden = [
        graph.initializers.pop(name) for name in list(graph.initializers) if name.removeprefix(_PREFIX) in weights
    ]
    hidden = [value for value in hidden if value.uses()]
    tensors = [value.const_value for value in hidden]
    for value in hidden:
        value.const_value = None
    graph.inputs.extend(hidden)
    optimize_ir(model)
    for value, tensor in zip(hidden, tensors, strict=True):
        graph.inputs.remove(value)
        value.const_value = tensor
        graph.register_initializer(value)
    ClearMetadataAndDocStringPass()(model)


def _store_weights(graph: onnx.GraphProto, matrices: set[str], in_bytes: bool) -> None:
    """Give each weight its own name. Matrices go in 16 bits behind a Cast, or large ones in 8 with a scale a row."""
    casts, scales = [], []
    for tensor in graph.initializer:
        used_as, key = tensor.name, tensor.name.removeprefix(_PREFIX)
        if key != used_as:
            array = numpy_helper.to_array(tensor)
            scaled = in_bytes and key in matrices and array.size > _LEAST_IN_BYTES
            casts.append(
                onnx.helper.make_node("Cast", [key], [f"{key}.codes" if scaled else used_as], to=tensor.data_type)
            )
            if scaled:
                array, scale = rounded(array, 127)
                scales.append(numpy_helper.from_array(scale, key + SCALE_ENDING))
                casts.append(onnx.helper.make_node("Mul", [f"{key}.codes", key + SCALE_ENDING], [used_as]))
            elif key in matrices:
                array = array.astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(array, key))
    graph.initializer.extend(scales)
    nodes = [*casts, *graph.node]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    for value in (*graph.input, *graph.output):
        del value.metadata_props[:]
