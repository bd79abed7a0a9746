"""A bundle's initializers, back as checkpoints."""

from dataclasses import replace

import onnx
import torch
from onnx import numpy_helper

from handvox.bundles.bundle import Bundle
from handvox.pipeline.config import PipelineConfig
from handvox_export.onnx_graphs import SCALE_ENDING
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import MODELS


def read_bundle(bundle: Bundle) -> dict[str, Checkpoint]:
    model, checkpoints = MODELS[bundle.manifest["kind"]], {}
    pipeline = PipelineConfig.of(bundle.manifest["pipeline"])
    for name, stage in bundle.manifest["stages"].items():
        files = (bundle.read(f"{key}.onnx") for key in model.graphs(pipeline, [name]))
        stored = {tensor.name: tensor for data in files for tensor in onnx.load_from_string(data).graph.initializer}
        checkpoints[name] = replace(model.untrained(name, pipeline, stage["config"]), history=stage["training"])
        for key, value in checkpoints[name].weights.items():
            if not key.endswith("num_batches_tracked"):
                value.copy_(torch.tensor(numpy_helper.to_array(stored[key])))
                if key + SCALE_ENDING in stored:
                    value.mul_(torch.tensor(numpy_helper.to_array(stored[key + SCALE_ENDING])))
    return checkpoints
