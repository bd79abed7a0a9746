"""A bundle's initializers, back as checkpoints."""

from dataclasses import replace

import onnx
import torch
from onnx import numpy_helper

from handvox.bundle import Bundle
from handvox.pipeline.method import Method
from handvox_export.onnx_graphs import SCALE_ENDING
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import MODELS


def read_bundle(bundle: Bundle) -> dict[str, Checkpoint]:
    model, checkpoints = MODELS[bundle.manifest["kind"]], {}
    method = Method.of(bundle.manifest["method"])
    for name, stage in bundle.manifest["stages"].items():
        files = (bundle.read(f"{key}.onnx") for key in model.graphs(method, [name]))
        stored = {tensor.name: tensor for data in files for tensor in onnx.load_from_string(data).graph.initializer}
        checkpoints[name] = replace(model.untrained(name, method, stage["config"]), history=stage["training"])
        for key, value in checkpoints[name].weights.items():
            if not key.endswith("num_batches_tracked"):
                value.copy_(torch.tensor(numpy_helper.to_array(stored[key])))
                if key + SCALE_ENDING in stored:
                    value.mul_(torch.tensor(numpy_helper.to_array(stored[key + SCALE_ENDING])))
    return checkpoints
