"""A bundle's initializers, back as checkpoints."""

import onnx
import torch
from onnx import numpy_helper

from handvox.bundle import Bundle
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import MODELS


def read_bundle(bundle: Bundle) -> dict[str, Checkpoint]:
    model, checkpoints = MODELS[bundle.manifest["kind"]], {}
    for name, stage in bundle.manifest["stages"].items():
        files = (bundle.read(f"{key}.onnx") for key, graph in model.graphs.items() if graph.stage == name)
        stored = {tensor.name: tensor for data in files for tensor in onnx.load_from_string(data).graph.initializer}
        weights = model.stages[name].network(**stage["config"]).state_dict()
        for key, value in weights.items():
            if not key.endswith("num_batches_tracked"):
                value.copy_(torch.tensor(numpy_helper.to_array(stored[key])))
        checkpoints[name] = Checkpoint(stage["config"], weights, stage["training"], model.name)
    return checkpoints
