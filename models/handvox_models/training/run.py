"""A run: the stages in turn, each with its share of the time, under a progress bar."""

import math
import signal
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from handvox.backends import usable_cores
from handvox.bundle import Bundle
from handvox.cli.console import tell
from handvox.errors import BadOptionError, UnavailableError
from handvox.plugins import load_torch_part
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.loop import Resources, train_stage
from handvox_models.training.models import MODELS, PAPER_RECIPE

_WARM_START_RATE = 0.5
_LOG_EVERY_S = 30


def choose_resources(device: str, workers: int | None, threads: int | None) -> Resources:
    if device == "cuda" and not torch.cuda.is_available():
        raise UnavailableError("torch finds no CUDA device; use --device cpu, or install a CUDA build of torch")
    on_gpu, cores = device != "cpu" and torch.cuda.is_available(), usable_cores()
    if workers is None:
        workers = max(cores - 1, 1) if on_gpu else cores // 4
    torch.set_num_threads(threads or max(cores - workers, 1))
    torch.backends.cudnn.benchmark = True
    return Resources(torch.device("cuda" if on_gpu else "cpu"), workers)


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
        if not self._progress.console.is_terminal and state.seconds - self._logged_s > _LOG_EVERY_S:
            self._logged_s = state.seconds
            tell(f"{self._name} {state.seconds / 60:.1f} min  {text}")


@dataclass(frozen=True)
class Plan:
    model: str
    seconds: float
    stages: list[str] | None = None  # default: all
    start: str | None = None  # a bundle
    paper_recipe: bool = False
    seed: int = 0


def _prepare(folder: Path, plan: Plan) -> list[str]:
    """Copy the starting weights into the run's folder, and return the stages to train."""
    stages = MODELS[plan.model].stages
    if unknown := set(plan.stages or ()) - stages.keys():
        raise BadOptionError(f"--stage must be one of {', '.join(stages)}, not {unknown.pop()!r}")
    if plan.paper_recipe and plan.model != "paper":
        raise BadOptionError("--recipe paper goes with --model paper")
    if others := {Checkpoint.load(path).model for path in folder.glob("*.pt")} - {plan.model}:
        raise BadOptionError(f"{folder} holds a run of the {others.pop()} model; choose another --out")
    chosen = [name for name in stages if not plan.stages or name in plan.stages]
    if plan.start is not None:
        for name, checkpoint in load_torch_part("read_bundle")(Bundle.open(plan.start)).items():
            shared = checkpoint.model != plan.model and name == "detector"
            if (shared or checkpoint.model == plan.model) and not (folder / f"{name}.pt").exists():
                replace(checkpoint, model=plan.model).save(folder / f"{name}.pt")
    if plan.model == "paper" and not plan.stages and (folder / "detector.pt").exists():
        chosen.remove("detector")  # it is shared, and is improved with `depth`
    for name in chosen:
        for earlier in stages[name].follows:
            if earlier not in chosen and not (folder / f"{earlier}.pt").exists():
                raise BadOptionError(f"{name} learns from {earlier}; train --stage {earlier} first, or give --from")
    return chosen


def train_run(folder: Path, plan: Plan, resources: Resources) -> None:
    model, chosen = MODELS[plan.model], _prepare(folder, plan)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # unwinds, which saves
    columns = "{task.description:9}", BarColumn(20), TimeRemainingColumn(), TextColumn("{task.fields[figures]}")
    with Progress(*columns, console=Console(stderr=True)) as progress:
        for name in chosen:
            torch.manual_seed(plan.seed)
            stage, path = model.stages[name], folder / f"{name}.pt"
            budget_s = plan.seconds * stage.share / sum(model.stages[other].share for other in chosen)
            state = Checkpoint.load(path) if path.exists() else model.untrained(name)
            task = progress.add_task(name, total=budget_s, completed=round(state.seconds), figures="")
            if state.seconds >= budget_s:
                continue
            if plan.paper_recipe and name in PAPER_RECIPE:
                stage = replace(stage, **PAPER_RECIPE[name], gpu_batch_factor=1)
            elif state.history:
                stage = replace(stage, rate=stage.rate * _WARM_START_RATE)
            earlier = {other: Checkpoint.load(folder / f"{other}.pt") for other in stage.follows}
            stage = model.bound(stage, earlier, resources.device)
            train_stage(stage, state, path, budget_s, resources, plan.seed, _Reporter(progress, task, name))
    tell(f"The run is complete. Next: handvox export {folder} --out BUNDLE")
