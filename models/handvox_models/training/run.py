"""A run: the stages in turn, each with its share of the time, under a progress bar."""

import math
import signal
import sys
from dataclasses import replace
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
from handvox_models.training.stages import STAGES, with_earlier_network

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


def train_run(
    folder: Path, seconds: float, names: list[str] | None, start: str | None, resources: Resources, seed: int
) -> None:
    if unknown := set(names or ()) - STAGES.keys():
        raise BadOptionError(f"--stage must be one of {', '.join(STAGES)}, not {unknown.pop()!r}")
    chosen = {name: stage for name, stage in STAGES.items() if not names or name in names}
    paths = {name: folder / f"{name}.pt" for name in STAGES}
    if start is not None:
        for name, checkpoint in load_torch_part("read_bundle")(Bundle.open(start)).items():
            if not paths[name].exists():
                checkpoint.save(paths[name])
    for name, stage in chosen.items():
        if stage.follows and stage.follows not in chosen and not paths[stage.follows].exists():
            raise BadOptionError(
                f"{name} learns from {stage.follows}; train --stage {stage.follows} first, or give --from"
            )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # unwinds, which saves

    columns = "{task.description:8}", BarColumn(20), TimeRemainingColumn(), TextColumn("{task.fields[figures]}")
    with Progress(*columns, console=Console(stderr=True)) as progress:
        for name, stage in chosen.items():
            torch.manual_seed(seed)
            budget_s, path = seconds * stage.share / sum(other.share for other in chosen.values()), paths[name]
            state = (
                Checkpoint.load(path)
                if path.exists()
                else Checkpoint(stage.config, stage.network(**stage.config).state_dict())
            )
            task = progress.add_task(name, total=budget_s, completed=round(state.seconds), figures="")
            if state.seconds >= budget_s:
                continue
            if state.history:
                stage = replace(stage, rate=stage.rate * _WARM_START_RATE)
            if stage.follows:
                stage = with_earlier_network(stage, Checkpoint.load(paths[stage.follows]))
            train_stage(stage, state, path, budget_s, resources, seed, _Reporter(progress, task, name))
    tell(f"The run is complete. Next: handvox export {folder} --out BUNDLE")
