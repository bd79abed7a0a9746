"""A run folder: one checkpoint for each stage, replaced whole so that a kill cannot corrupt it."""

import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from handvox.bundles.migrations import FORMAT, migrated
from handvox.errors import BadBundleError
from handvox.pipeline.config import PipelineConfig


@dataclass
class Checkpoint:
    config: dict[str, Any]  # the network's constructor arguments
    weights: dict[str, Tensor]
    history: list[dict[str, Any]] = field(default_factory=list)  # the runs that this one started from
    model: str = "depth"
    pipeline: dict[str, Any] = field(default_factory=dict)  # as `PipelineConfig.stored` gives it
    data: str | None = None  # what tells this run's data from other data; a run of an earlier format does not say
    optimizer: dict[str, Any] | None = None
    device: str = "cpu"
    seconds: float = 0.0
    steps: int = 0
    samples: int = 0

    @property
    def pipeline_config(self) -> PipelineConfig:
        return PipelineConfig.of(self.pipeline)

    @property
    def runs(self) -> list[dict[str, Any]]:
        """All the training that these weights have had."""
        own = {"device": self.device, "minutes": round(self.seconds / 60, 1), "samples": self.samples}
        return [*self.history, own] if self.samples else self.history

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save({"format": FORMAT, **vars(self)}, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise BadBundleError(
                f"{path} is not a handvox checkpoint; move it away to start that stage anew"
            ) from error
        if stored.get("format") not in range(1, FORMAT + 1):
            raise BadBundleError(f"{path} is in a checkpoint format later than {FORMAT}; upgrade handvox")
        return cls(**{name: value for name, value in migrated(stored).items() if name != "format"})
