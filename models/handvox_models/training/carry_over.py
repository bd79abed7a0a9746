"""Weights that a run takes over from a bundle or from ImageNet, as far as they fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handvox.hand.layout import Layout
from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.color.finder import Finder
from handvox_models.networks.color.net import ColorNet
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import Model

SHARED = {"detector", "verifier", "guide"}  # another model that reads depth can lend them


def same_joints(a: Layout, b: Layout) -> bool:
    return a.joint_names == b.joint_names


def same_mesh(a: Layout, b: Layout) -> bool:
    return same_joints(a, b) and a.faces.tolist() == b.faces.tolist()


def can_guide(pose: Checkpoint, pipeline: PipelineConfig) -> bool:
    """Whether a pose network reads this pipeline's regions, and gives its joints."""
    own = pose.pipeline_config
    return own.pose == pipeline.of_the_guide.pose and same_joints(own.layout, pipeline.layout)


def _rows_by_joint(old: Tensor, rows: int, before: Layout, after: Layout) -> Tensor:
    """An output layer for another skeleton, in which each joint starts as the old one of its name, or the nearest."""
    old_m, new_m = (layout.joints_m - layout.joints_m.mean(0) for layout in (before, after))
    nearest = np.linalg.norm(new_m[:, None] - old_m, axis=-1).argmin(1).tolist()
    sources = [
        before.joint_names.index(n) if n in before.joint_names else nearest[i] for i, n in enumerate(after.joint_names)
    ]
    groups = (rows - len(old)) // (len(new_m) - len(old_m))
    by_joint, others = old[: groups * len(old_m)], old[groups * len(old_m) :]
    return torch.cat([torch.unflatten(by_joint, 0, (groups, -1))[:, sources].flatten(0, 1), others])


def with_imagenet(model: Model, name: str, fresh: Checkpoint) -> Checkpoint:
    network = model.stages[name].build(fresh)
    assert isinstance(network, ColorNet | Finder)
    network.load_imagenet()
    return replace(fresh, weights=network.state_dict())


def carried_over(
    model: Model, name: str, pipeline: PipelineConfig, config: dict[str, Any], old: Checkpoint | None
) -> Checkpoint:
    """The old weights, as far as they fit; where they do not, new ones, which count as untrained."""
    fresh = model.untrained(name, pipeline, config)
    if old is None:
        return with_imagenet(model, name, fresh) if pipeline.pose.crop_px else fresh
    before = old.pipeline_config
    same_outputs = (same_joints if name == "pose" else same_mesh)(before.layout, pipeline.layout)
    if name in SHARED or (same_outputs and (before.pose.voxels, old.config) == (pipeline.pose.voxels, config)):
        return replace(old, model=model.name, pipeline=fresh.pipeline)
    if name == "pose" and old.config.get("width") != config.get("width"):
        return fresh
    mesh_tables = {key for key, _ in model.stages[name].build(fresh).named_buffers() if "running" not in key}
    for key in (old.weights.keys() & fresh.weights.keys()) - mesh_tables:
        value, shape = old.weights[key], fresh.weights[key].shape
        if name == "pose" and value.shape != shape and value.shape[1:] == shape[1:] and not same_outputs:
            value = _rows_by_joint(value, shape[0], before.layout, pipeline.layout)
        if value.shape == shape:
            fresh.weights[key] = value
    return replace(fresh, history=old.runs if name == "pose" else [])
