"""The training loop: bounded by time, resumable, and the same on a CPU and a GPU."""

import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from handvox_models.networks.layers import channels_last, mixed_precision
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import Stage
from handvox_models.training.optimizer import Optimizer
from handvox_models.training.samples import Sample

_SAVE_EVERY_S = 120

Report = Callable[[Checkpoint, dict[str, float]], None]


@dataclass(frozen=True)
class Resources:
    device: torch.device
    workers: int  # processes that render; with 0, the training process renders


class _Stream(IterableDataset[Sample]):
    def __init__(self, samples: Callable[[Generator], Iterator[Sample]], seed: list[int]) -> None:
        self._samples, self._seed = samples, seed

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        return self._samples(np.random.default_rng([*self._seed, worker.id if worker else 0]))


def train_stage(
    stage: Stage, state: Checkpoint, path: Path, seconds: float, resources: Resources, seed: int, report: Report
) -> None:
    """Train `state` until it has had `seconds` in all, saving it to `path` along the way."""
    device = resources.device
    network = channels_last(stage.build(state), device).train()
    optimizer = Optimizer(network, stage.rate, stage.optimizer)
    if state.optimizer:
        optimizer.load_state_dict(state.optimizer)

    # A resumed or continued run draws scenes that it has not seen.
    stream = _Stream(stage.samples, [seed, zlib.crc32(path.stem.encode()), sum(run["samples"] for run in state.runs)])
    on_gpu = device.type == "cuda"
    batch_size = stage.batch_size * (stage.gpu_batch_factor if on_gpu else 1)
    loader = DataLoader(stream, batch_size, num_workers=resources.workers, pin_memory=on_gpu)

    def save() -> None:
        state.weights, state.optimizer, state.device = network.state_dict(), optimizer.state_dict(), device.type
        state.save(path)

    saved_at, last = state.seconds, None
    try:
        for batch in loader:
            with mixed_precision(device):
                figures = stage.loss(
                    network, {name: value.to(device, non_blocking=True) for name, value in batch.items()}
                )
            optimizer.step(figures["loss"], state.steps, state.seconds / seconds)
            now = time.monotonic()
            # The first step is start-up, and a step of over five seconds was a pause.
            state.seconds += min(now - (last or now), 5)
            state.steps, state.samples, last = state.steps + 1, state.samples + batch_size, now
            report(state, {name: value.item() for name, value in figures.items()})
            if state.seconds >= seconds:
                break
            if state.seconds - saved_at > _SAVE_EVERY_S:
                save()
                saved_at = state.seconds
    finally:  # an interrupted run loses nothing
        if state.steps:
            save()
