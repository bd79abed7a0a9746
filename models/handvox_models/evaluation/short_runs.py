"""What the papers' tables share: runs of equal length, and Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from handvox.cli.console import tell
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.synthesis.scenes import random_scene
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.loop import train_stage
from handvox_models.training.models import Model, Stage
from handvox_models.training.run import choose_resources
from handvox_models.training.samples import Feed


def short_run(
    model: Model,
    stage: Stage,
    start: Callable[[], Checkpoint],
    earlier: Mapping[str, Checkpoint],
    samples: int,
    path: Path,
    batch_size: int = 16,
    workers: int | None = None,
) -> TorchBackend:
    """The stage that `path` is named for, trained on so many aligned right hands. A run that is there is resumed."""
    torch.manual_seed(0)
    state = Checkpoint.load(path) if path.exists() else start()
    pipeline, resources = state.pipeline_config, choose_resources("auto", workers, None)
    if state.samples < samples:
        tell(f"Training {path.parent.name}")
        stage = model.bound(
            replace(stage, batch_size=batch_size, gpu_batch_factor=1),
            Feed(pipeline, first_looks=False, scenes=random_scene),
            earlier,
            resources.device,
        )
        train_stage(stage, state, path, lambda at: at.samples / samples, resources, 0, lambda *_: None)
    return TorchBackend(model.graphs(pipeline, [path.stem]), model.networks({path.stem: Checkpoint.load(path)}))


def markdown(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    return "\n".join([f"### {title}", "", *lines, ""])
