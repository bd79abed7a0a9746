"""The training loop: bounded by time, resumable, and the same on a CPU, a GPU and several of either."""

import sys
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from handvox.errors import HandvoxError, error_for
from handvox_models.networks.layers import channels_last, mixed_precision
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.losses import Batch, Figures
from handvox_models.training.models import Stage
from handvox_models.training.optimizer import Optimizer
from handvox_models.training.replay import replayed
from handvox_models.training.samples import Sample

_SAVE_EVERY_S = 120
_REPLAY_SHARE = 0.08  # of the GPU's free memory, so that several runs can share it

Report = Callable[[Checkpoint, dict[str, float]], None]
Progress = Callable[[Checkpoint], float]  # how much of its budget a stage has had, from 0 to 1


@dataclass(frozen=True)
class Resources:
    device: torch.device
    workers: int  # processes that render; with 0, the training process renders
    rank: int = 0  # under torchrun; only the first writes files
    processes: int = 1


class _Stream(IterableDataset[Sample]):
    def __init__(self, samples: Callable[[Generator], Iterator[Sample]], seed: list[int]) -> None:
        self._samples, self._seed = samples, seed

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        return self._samples(np.random.default_rng([*self._seed, worker.id if worker else 0]))


class _Objective(nn.Module):
    """A network with its loss, since DistributedDataParallel must see the one call that uses the weights."""

    def __init__(self, network: nn.Module, loss: Callable[..., Figures]) -> None:
        super().__init__()
        self.network, self._loss = network, loss

    def forward(self, batch: Batch) -> Figures:
        return self._loss(self.network, batch)


def _batches(loader: DataLoader[Sample], device: torch.device) -> Iterator[Batch]:
    """A GPU learns faster than the cores render, so it sees each sample several times."""
    try:
        if device.type == "cuda":
            yield from replayed(iter(loader), device, int(torch.cuda.mem_get_info(device)[0] * _REPLAY_SHARE))
        else:
            yield from loader
    except HandvoxError as error:  # a worker's comes wrapped in its traceback
        raise error_for(error.code, str(error).rpartition(f"{type(error).__name__}: ")[2].strip()) from None


def train_stage(
    stage: Stage,
    state: Checkpoint,
    path: Path,
    progress: Progress,
    resources: Resources,
    seed: int,
    report: Report,
) -> None:
    """Train `state` until its `progress` is 1, saving it to `path` along the way."""
    device = resources.device
    network = channels_last(stage.build(state), device).train()
    optimizer = Optimizer(network, stage.rate, stage.optimizer)
    if state.optimizer:
        optimizer.load_state_dict(state.optimizer)
    objective: nn.Module = _Objective(network, stage.loss)
    if resources.processes > 1:
        objective = DistributedDataParallel(objective)

    # A resumed or continued run draws scenes that it has not seen.
    seen = sum(run["samples"] for run in state.runs)
    stream = _Stream(stage.samples, [seed, zlib.crc32(path.stem.encode()) + resources.rank, seen])
    on_gpu = device.type == "cuda"
    batch_size = stage.batch_size * (stage.gpu_batch_factor if on_gpu else 1)
    # Forked, since a data set's reader cannot be pickled, and so that workers share the backdrops.
    context = "fork" if resources.workers and sys.platform == "linux" else None
    loader = DataLoader(
        stream, batch_size, num_workers=resources.workers, pin_memory=on_gpu, multiprocessing_context=context
    )

    def save() -> None:
        state.weights, state.optimizer, state.device = network.state_dict(), optimizer.state_dict(), device.type
        if resources.rank == 0:
            state.save(path)

    saved_at, last = state.seconds, None
    try:
        for batch in _batches(loader, device):
            with mixed_precision(device):
                figures = objective(batch | {"progress": torch.tensor(progress(state))})
            optimizer.step(figures["loss"], state.steps, progress(state))
            now = time.monotonic()
            # The first step is start-up, and a step of over five seconds was a pause.
            seconds = torch.tensor(min(now - (last or now), 5.0))
            if resources.processes > 1:  # all keep the first one's clock, so all take the same steps
                distributed.broadcast(seconds := seconds.to(device), 0)
            state.seconds, state.steps, last = state.seconds + seconds.item(), state.steps + 1, now
            state.samples += batch_size * resources.processes
            report(state, dict(zip(figures, torch.stack([*figures.values()]).tolist(), strict=True)))
            if progress(state) >= 1:
                break
            if state.seconds - saved_at > _SAVE_EVERY_S:
                save()
                saved_at = state.seconds
    finally:  # an interrupted run loses nothing
        if state.steps:
            save()
