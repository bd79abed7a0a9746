"""What a run is asked to do, and the checkpoints that it starts from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from handvox.bundles.bundle import Bundle, digest
from handvox.errors import BadOptionError
from handvox.hand.layout import own_layout
from handvox.pipeline.config import PipelineConfig
from handvox.system.plugins import load_torch_part
from handvox.voxels.kinds import VoxelKind
from handvox_models.datasets.base import Dataset
from handvox_models.networks.layers import ShapeInputs
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.training.carry_over import SHARED, can_guide, carried_over, same_joints, same_mesh
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import MODELS, PLAIN_COLOR, PUBLISHED_CUBES, WITHOUT_A_MESH, Model
from handvox_models.training.samples import DATA_SHARE

_Checkpoints = dict[str, Checkpoint]  # by stage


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
    model_labelled: bool = False
    width: int | None = None  # V2V-PoseNet's; the other published networks keep their proportions to it
    grid: int | None = None  # the side of V2V-PoseNet's input


def _check_options(model: Model, plan: Plan) -> None:
    if (plan.paper_recipe and not model.paper_recipe) or (plan.voxels and model.name != "paper"):
        raise BadOptionError("--recipe paper goes with --model paper or color, and --voxels with --model paper")
    if plan.backdrops and model.pipeline.pose.crop_px:
        raise BadOptionError("--backdrops are depth frames, so they go with --model depth or paper")
    if plan.model_labelled and not (plan.data and model.pipeline.pose.crop_px):
        raise BadOptionError("--model-labelled goes with --model color and --data")
    if plan.crop_px and (plan.crop_px % 32 or not model.pipeline.pose.crop_px):
        raise BadOptionError("--crop goes with --model color, and is a multiple of 32")
    if (plan.width or plan.grid) and (model.name != "paper" or (plan.width or 0) % 8 or (plan.grid or 0) % 8):
        raise BadOptionError("--width and --grid go with --model paper, and are multiples of 8")


def _pipeline_for(start: PipelineConfig, model: Model, plan: Plan) -> PipelineConfig:
    """A set without meshes keeps the starting model's mesh, if that goes with its skeleton."""
    pipeline, data = start.changed(pose={"voxels": plan.voxels or start.pose.voxels}), plan.data
    if "verifier" in (plan.stages or ()) and not start.accept.verifier_weight:  # the model gains one
        pipeline = replace(pipeline, detect=model.pipeline.detect, accept=model.pipeline.accept)
    if "finder" in (plan.stages or ()) and not start.accept.detector_weight:
        pipeline = replace(pipeline, detect=model.pipeline.detect, accept=model.pipeline.accept)
        pipeline = pipeline.changed(pose={"first_size_m": model.pipeline.pose.first_size_m})
    if data:
        data.check_suits(start, "train --model {} on it")
    if start.pose.crop_px:
        pipeline = PLAIN_COLOR if plan.paper_recipe else pipeline
        return pipeline.changed(pose={"crop_px": plan.crop_px or pipeline.pose.crop_px})
    if plan.paper_recipe:
        pipeline = pipeline.changed(pose=PUBLISHED_CUBES)
    if data is None:
        return pipeline
    keeps = same_mesh(start.layout, data.layout) or (
        same_joints(start.layout, data.layout) and not len(data.layout.faces)
    )
    layout = start.layout if keeps else own_layout() if data.layout.has_own_mesh else data.layout
    fit = model.pipeline.fit.enabled and layout.has_own_mesh
    return replace(pipeline, layout=layout).changed(
        pose={"guided": pipeline.pose.guided and layout.has_own_joints},
        fit={"enabled": fit, "reports_joints": data.own_convention},
    )


def _chosen(model: Model, pipeline: PipelineConfig, plan: Plan, started: Collection[str]) -> list[str]:
    if unknown := set(plan.stages or ()) - model.stages.keys():
        raise BadOptionError(f"--stage must be one of {', '.join(model.stages)}, not {unknown.pop()!r}")
    if "guide" in (plan.stages or ()):
        raise BadOptionError("the guide is a depth model's pose stage; train that model, then start --from it")
    if plan.data and not plan.data.labelled:
        raise BadOptionError(f"the {plan.data.split} split has no labels to train on")
    if plan.data is None and not pipeline.layout.has_own_mesh:
        raise BadOptionError("this model has a data set's skeleton or mesh, which cannot be rendered; give --data")
    possible = [
        name
        for name in model.stages_of(pipeline)
        if not plan.data or len(plan.data.layout.faces) or name in WITHOUT_A_MESH
    ]
    if plan.stages:
        if impossible := set(plan.stages) - set(possible):
            raise BadOptionError(f"the data set has no meshes, so it cannot train {impossible.pop()}")
        return [name for name in possible if name in plan.stages]
    # A set may show hands that it does not label, and `paper` shares the detector that is improved with `depth`.
    kept = SHARED & set(started) if plan.data is not None or model.name == "paper" else set()
    return [name for name in possible if model.stages[name].by_default and name not in kept]


def _config(model: Model, name: str, plan: Plan, old: Checkpoint | None) -> dict[str, Any]:
    stage = model.stages[name]
    config = old.config if old else stage.config
    if plan.paper_recipe:
        pruning = {key: value for key, value in config.items() if key == "inner_widths"}  # or no weights would fit
        config = model.paper_recipe.get(name, {}).get("config", config) | pruning
    if plan.width and stage.narrows:
        config = config | {"width": stage.config["width"] * plan.width // model.stages["pose"].config["width"]}
    if plan.grid and name == "pose":
        config = config | {"grid": plan.grid}
    return config | ({"inputs": plan.shape_inputs} if plan.shape_inputs and stage.takes_inputs else {})


def _fingerprint(data: Dataset[Any] | None) -> str:
    """Of a sample of its labels, so that a data set may be moved, and stay the same one."""
    if data is None:
        return "rendered"
    labels = [
        (each.name, [getattr(hand, "truth", hand).joints_m.round(4).tolist() for hand in each.hands])
        for each in data.spaced(8)
    ]
    return digest(repr((data.title, data.split, data.count, labels)).encode())


def _inherited(model: Model, stored: _Checkpoints) -> tuple[_Checkpoints, PipelineConfig]:
    """The stages of a bundle that this model can start from, and its pipeline if the bundle is another model's."""
    pipeline = model.pipeline
    if "guide" in model.stages and "pose" in stored and can_guide(stored["pose"], pipeline):
        stored, accept = stored | {"guide": stored["pose"]}, stored["pose"].pipeline_config.accept
        pipeline = replace(pipeline, accept=accept).changed(pose={"guided": True})
    shared = SHARED & model.stages.keys()
    return {name: old for name, old in stored.items() if old.model == model.name or name in shared}, pipeline


def _check_resumable(folder: Path, resumed: _Checkpoints, model: Model, plan: Plan, data: str) -> None:
    if any(checkpoint.data not in (None, data) for checkpoint in resumed.values()):
        raise BadOptionError(
            f"{folder} holds a run on other data; choose another --out or, to go on from it, export it and give --from"
        )
    if any(_config(model, name, plan, old) != old.config for name, old in resumed.items() if plan.width or plan.grid):
        raise BadOptionError(f"{folder} holds a run of another width or grid; export it, and start another --from that")


def _check_followed(model: Model, chosen: list[str], ready: Collection[str]) -> None:
    for name in chosen:
        if missing := [earlier for earlier in model.stages[name].follows if earlier not in ready]:
            raise BadOptionError(f"{name} learns from {missing[0]}; train --stage {missing[0]} first, or give --from")


def prepare(folder: Path, plan: Plan) -> tuple[Model, PipelineConfig, list[str]]:
    """Put the starting weights into the run's folder. Returns the model, its pipeline, and the stages to train."""
    resumed = {path.stem: Checkpoint.load(path) for path in sorted(folder.glob("*.pt"))}
    stored: _Checkpoints = load_torch_part("read_bundle")(Bundle.open(plan.start)) if plan.start else {}
    known = [*resumed.values(), *stored.values()]
    model = MODELS[plan.model or (known[0].model if known else "depth")]
    if others := {checkpoint.model for checkpoint in resumed.values()} - {model.name}:
        raise BadOptionError(f"{folder} holds a run of the {others.pop()} model; choose another --out")
    _check_options(model, plan)
    started, first = _inherited(model, stored)
    before = next((old.pipeline_config for old in known if old.model == model.name), first)
    pipeline = _pipeline_for(before, model, plan)
    if resumed and pipeline.stored() != before.stored():
        raise BadOptionError(f"{folder} holds a run on other data, voxels, crops or stages; choose another --out")

    chosen, ready, data = _chosen(model, pipeline, plan, resumed | started), dict(resumed), _fingerprint(plan.data)
    _check_resumable(folder, resumed, model, plan, data)
    for name in model.stages_of(pipeline):
        if name not in resumed and (name in chosen or name in started):
            config = _config(model, name, plan, started.get(name))
            checkpoint = carried_over(model, name, pipeline, config, started.get(name))
            if name in chosen or checkpoint.runs:
                ready[name] = checkpoint
    reads_alike = (pipeline.pose.voxels, pipeline.pose.guided) == (before.pose.voxels, before.pose.guided)
    if "pose" not in chosen and (plan.grid or not (reads_alike and same_joints(before.layout, pipeline.layout))):
        raise BadOptionError("other joints, voxels or cubes need the pose stage; add --stage pose")
    if plan.width and (started.keys() & model.stages_of(pipeline)) - ready.keys():
        raise BadOptionError("another --width starts from new weights; leave out --stage, to train every stage")
    _check_followed(model, chosen, ready)
    for name in ready.keys() - resumed.keys():
        replace(ready[name], data=data).save(folder / f"{name}.pt")
    return model, pipeline, chosen
