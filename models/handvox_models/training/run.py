"""A run: the stages in turn, each with its share of the time, under a progress bar."""

import math
import os
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from torch import distributed

from handvox.cli.console import tell
from handvox.errors import UnavailableError
from handvox.pipeline.config import PipelineConfig
from handvox.system.cores import usable_cores
from handvox_models.synthesis.mix import mixed_scene
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.loop import Resources, train_stage
from handvox_models.training.models import Model
from handvox_models.training.plan import Plan, prepare
from handvox_models.training.samples import Feed

_WARM_START_RATE = 0.5
_LOG_EVERY_S = 30


def choose_resources(device: str, workers: int | None, threads: int | None) -> Resources:
    """Under torchrun, each process takes one GPU and its share of the cores."""
    if device == "cuda" and not torch.cuda.is_available():
        raise UnavailableError("torch finds no CUDA device; use --device cpu, or install a CUDA build of torch")
    on_gpu, cores = (
        device != "cpu" and torch.cuda.is_available(),
        max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1),
    )
    if workers is None:
        workers = max(cores - 1, 1) if on_gpu else cores // 4
    torch.set_num_threads(threads or max(cores - workers, 1))
    torch.backends.cudnn.benchmark = True
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Resources(torch.device("cuda" if on_gpu else "cpu"), workers)
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    return Resources(
        torch.device("cuda" if on_gpu else "cpu"), workers, distributed.get_rank(), distributed.get_world_size()
    )


class _Reporter:
    """Running means on the bar; without a terminal, a line now and then."""

    def __init__(self, progress: Progress, task: TaskID, name: str) -> None:
        self._progress, self._task, self._name = progress, task, name
        self._means: dict[str, float] = {}
        self._logged_s = -math.inf

    def __call__(self, state: Checkpoint, figures: dict[str, float]) -> None:
        self._means = {key: 0.97 * self._means.get(key, value) + 0.03 * value for key, value in figures.items()}
        text = f"{state.samples:,} samples  " + "  ".join(f"{key} {value:.3g}" for key, value in self._means.items())
        self._progress.update(self._task, completed=state.seconds, figures=text)
        console = self._progress.console
        if not (console.is_terminal or console.quiet) and state.seconds - self._logged_s > _LOG_EVERY_S:
            self._logged_s = state.seconds
            tell(f"{self._name} {state.seconds / 60:.1f} min  {text}")


def _prepared(folder: Path, plan: Plan, resources: Resources) -> tuple[Model, PipelineConfig, list[str]]:
    """The first process writes the starting weights, and the others then find them there."""
    if resources.rank > 0:
        distributed.barrier()
    torch.manual_seed(plan.seed)
    prepared = prepare(folder, plan)
    if resources.processes > 1:
        if resources.rank == 0:
            distributed.barrier()
        distributed.barrier()
    return prepared


def warm_start_share(state: Checkpoint, budget_s: float, plan: Plan) -> float:
    """The share of its rate at which a CPU goes on from trained weights.

    A high rate shakes off what they know, and a run must be about as long as theirs to win that back.
    New data or a new input is worth the loss.
    """
    if plan.data or plan.grid or plan.voxels or plan.crop_px:
        return _WARM_START_RATE
    trained_s = 60 * sum(run["minutes"] for run in state.history)
    return _WARM_START_RATE * math.sqrt(budget_s / max(trained_s, budget_s))


def train_run(folder: Path, plan: Plan, resources: Resources) -> None:
    model, pipeline, chosen = _prepared(folder, plan, resources)
    feed = Feed(
        pipeline,
        plan.data,
        plan.data_share,
        augment=plan.paper_recipe,
        first_looks=not pipeline.pose.guided,
        reuses_renders=model.name != "paper" or resources.device.type == "cuda",
        scenes=partial(mixed_scene, backdrops=plan.backdrops),
        model_labelled=plan.model_labelled,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # unwinds, which saves
    columns = "{task.description:9}", BarColumn(20), TimeRemainingColumn(), TextColumn("{task.fields[figures]}")
    trained = False
    with Progress(*columns, console=Console(stderr=True, quiet=resources.rank > 0)) as progress:
        for name in chosen:
            torch.manual_seed(plan.seed + resources.rank)
            stage, path = model.stages[name], folder / f"{name}.pt"
            budget_s = plan.seconds * stage.share / sum(model.stages[other].share for other in chosen)
            state = Checkpoint.load(path)
            task = progress.add_task(name, total=budget_s, completed=round(state.seconds), figures="")
            if state.seconds >= budget_s:
                continue
            if plan.paper_recipe and name in model.paper_recipe:
                stage = replace(stage, **model.paper_recipe[name], gpu_batch_factor=1)
            elif state.history and resources.device.type == "cpu":  # a GPU's larger batches bear the whole rate
                stage = replace(stage, rate=stage.rate * warm_start_share(state, budget_s, plan))
            earlier = {other: Checkpoint.load(folder / f"{other}.pt") for other in stage.follows}
            stage = model.bound(stage, feed, earlier, resources.device)
            used, report = partial(_share_of, budget_s), _Reporter(progress, task, name)
            trained = True
            train_stage(stage, state, path, used, resources, plan.seed, report)
            if resources.processes > 1:
                distributed.barrier()
    if resources.processes > 1:
        distributed.destroy_process_group()
    if resources.rank == 0:
        state_of_run = (
            "The run is complete" if trained else "Nothing was trained: the run has had these minutes; give more"
        )
        tell(f"{state_of_run}. Next: handvox export {folder} --out BUNDLE")


def _share_of(budget_s: float, state: Checkpoint) -> float:
    return state.seconds / budget_s
