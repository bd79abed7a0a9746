"""What a run is asked to do, and the checkpoints that it starts from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handvox.bundle import Bundle
from handvox.errors import BadOptionError
from handvox.hand.layout import Layout, own_layout
from handvox.pipeline.method import Method
from handvox.plugins import load_torch_part
from handvox.voxels.kinds import VoxelKind
from handvox_models.datasets.base import Dataset
from handvox_models.networks.color.net import ColorNet
from handvox_models.networks.layers import ShapeInputs
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import MODELS, PLAIN_COLOR, WITHOUT_A_MESH, Model
from handvox_models.training.samples import DATA_SHARE

_ACCEPTANCE = ("agreement", "verifier_weight", "least_detector_logit")


@dataclass(frozen=True)
class Plan:
    model: str | None  # default: that of the run being resumed, or of `start`, or depth
    seconds: float
    stages: list[str] | None = None  # default: all that the data can train
    start: str | None = None  # a bundle
    paper_recipe: bool = False
    seed: int = 0
    data: Dataset[Any] | None = None
    voxels: VoxelKind | None = None
    shape_inputs: ShapeInputs | None = None
    data_share: float = DATA_SHARE
    crop_px: int | None = None
    backdrops: Backdrops | None = None


def _same_joints(a: Layout, b: Layout) -> bool:
    return a.joint_names == b.joint_names


def _same_mesh(a: Layout, b: Layout) -> bool:
    return _same_joints(a, b) and a.faces.tolist() == b.faces.tolist()


def _method_for(start: Method, model: Model, plan: Plan) -> Method:
    """A set without meshes keeps the starting model's mesh, if that goes with its skeleton."""
    method, data = replace(start, voxels=plan.voxels or start.voxels), plan.data
    if "verifier" in (plan.stages or ()) and not start.verifier_weight:  # the model gains one
        method = replace(method, **{name: getattr(model.method, name) for name in _ACCEPTANCE})
    if data and data.pictures != bool(start.crop_px):
        kinds = ("pictures", "color") if data.pictures else ("depth frames", "depth")
        raise BadOptionError("the data set holds {}; train --model {} on it".format(*kinds))
    if start.crop_px:
        method = PLAIN_COLOR if plan.paper_recipe else method
        return replace(method, crop_px=plan.crop_px or method.crop_px)
    if data is None:
        return method
    keeps = _same_mesh(start.layout, data.layout) or (
        _same_joints(start.layout, data.layout) and not len(data.layout.faces)
    )
    layout = start.layout if keeps else own_layout() if data.layout.has_own_mesh else data.layout
    fit = model.method.fit and layout.has_own_mesh
    return replace(method, layout=layout, fit=fit, fitted_joints=data.own_convention)


def _chosen(model: Model, method: Method, plan: Plan, started: Collection[str]) -> list[str]:
    if unknown := set(plan.stages or ()) - model.stages.keys():
        raise BadOptionError(f"--stage must be one of {', '.join(model.stages)}, not {unknown.pop()!r}")
    if plan.data and not plan.data.labelled:
        raise BadOptionError(f"the {plan.data.split} split has no labels to train on")
    if plan.data is None and not method.layout.has_own_mesh:
        raise BadOptionError("this model has a data set's skeleton or mesh, which cannot be rendered; give --data")
    possible = [
        name
        for name in model.stages_of(method)
        if not plan.data or len(plan.data.layout.faces) or name in WITHOUT_A_MESH
    ]
    if plan.stages:
        if impossible := set(plan.stages) - set(possible):
            raise BadOptionError(f"the data set has no meshes, so it cannot train {impossible.pop()}")
        return [name for name in possible if name in plan.stages]
    # A set may show hands that it does not label, and `paper` shares the detector that is improved with `depth`.
    kept = {"detector", "verifier"} & set(started) if plan.data is not None or model.name == "paper" else set()
    return [name for name in possible if model.stages[name].by_default and name not in kept]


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


def with_imagenet(model: Model, fresh: Checkpoint) -> Checkpoint:
    network = model.stages["pose"].build(fresh)
    assert isinstance(network, ColorNet)
    network.encoder.load_imagenet()
    return replace(fresh, weights=network.state_dict())


def _carried_over(
    model: Model, name: str, method: Method, config: dict[str, Any], old: Checkpoint | None
) -> Checkpoint:
    """The old weights, as far as they fit; where they do not, new ones, which count as untrained."""
    fresh = model.untrained(name, method, config)
    if old is None:
        return with_imagenet(model, fresh) if method.crop_px else fresh
    before = model.method_of(old)
    same_outputs = (_same_joints if name == "pose" else _same_mesh)(before.layout, method.layout)
    if name in ("detector", "verifier") or (same_outputs and (before.voxels, old.config) == (method.voxels, config)):
        return replace(old, model=model.name, method=fresh.method)
    mesh_tables = {key for key, _ in model.stages[name].build(fresh).named_buffers() if "running" not in key}
    for key in (old.weights.keys() & fresh.weights.keys()) - mesh_tables:
        value, shape = old.weights[key], fresh.weights[key].shape
        if name == "pose" and value.shape != shape and value.shape[1:] == shape[1:] and not same_outputs:
            value = _rows_by_joint(value, shape[0], before.layout, method.layout)
        if value.shape == shape:
            fresh.weights[key] = value
    return replace(fresh, history=old.runs if name == "pose" else [])


def prepare(folder: Path, plan: Plan) -> tuple[Model, Method, list[str]]:
    """Put the starting weights into the run's folder. Returns the model, its method, and the stages to train."""
    resumed = {path.stem: Checkpoint.load(path) for path in sorted(folder.glob("*.pt"))}
    started: dict[str, Checkpoint] = load_torch_part("read_bundle")(Bundle.open(plan.start)) if plan.start else {}
    known = [*resumed.values(), *started.values()]
    model = MODELS[plan.model or (known[0].model if known else "depth")]
    if others := {checkpoint.model for checkpoint in resumed.values()} - {model.name}:
        raise BadOptionError(f"{folder} holds a run of the {others.pop()} model; choose another --out")
    if (plan.paper_recipe and not model.paper_recipe) or (plan.voxels and model.name != "paper"):
        raise BadOptionError("--recipe paper goes with --model paper or color, and --voxels with --model paper")
    if plan.backdrops and model.method.crop_px:
        raise BadOptionError("--backdrops are depth frames, so they go with --model depth or paper")
    if plan.crop_px and (plan.crop_px % 32 or not model.method.crop_px):
        raise BadOptionError("--crop goes with --model color, and is a multiple of 32")
    started = {
        name: old
        for name, old in started.items()
        if old.model == model.name or (name == "detector" and name in model.stages)
    }
    before = next((model.method_of(old) for old in known if old.model == model.name), model.method)
    method = _method_for(before, model, plan)
    if resumed and method.stored() != before.stored():
        raise BadOptionError(f"{folder} holds a run on other data, voxels, crops or stages; choose another --out")

    chosen, ready = _chosen(model, method, plan, resumed | started), dict(resumed)
    for name, stage in model.stages.items():
        if name not in resumed and name in model.stages_of(method) and (name in chosen or name in started):
            config = started[name].config if name in started else stage.config
            config = model.paper_recipe.get(name, {}).get("config", config) if plan.paper_recipe else config
            config = config | ({"inputs": plan.shape_inputs} if plan.shape_inputs and stage.takes_inputs else {})
            checkpoint = _carried_over(model, name, method, config, started.get(name))
            if name in chosen or checkpoint.runs:
                ready[name] = checkpoint
    if "pose" not in chosen and (method.voxels != before.voxels or not _same_joints(before.layout, method.layout)):
        raise BadOptionError("other joints or other voxels need the pose stage; add --stage pose")
    for name in chosen:
        if missing := [earlier for earlier in model.stages[name].follows if earlier not in ready]:
            raise BadOptionError(f"{name} learns from {missing[0]}; train --stage {missing[0]} first, or give --from")
    for name in ready.keys() - resumed.keys():
        ready[name].save(folder / f"{name}.pt")
    return model, method, chosen
