"""A run folder: one checkpoint for each stage, replaced whole so that a kill cannot corrupt it."""

import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from handvox.errors import BadBundleError

FORMAT = 3  # 2 adds `method` to 1, and 3 adds the verifier to the method
_FORMAT_1_DEPTH = {"agreement": [0.47, 0.37, 0.35, 2.7], "probing_steps": 2, "angle_error": 0.18, "build_error": 0.3}


@dataclass
class Checkpoint:
    config: dict[str, Any]  # the network's constructor arguments
    weights: dict[str, Tensor]
    history: list[dict[str, Any]] = field(default_factory=list)  # the runs that this one started from
    model: str = "depth"
    method: dict[str, Any] = field(default_factory=dict)  # as `Method.stored` gives it; empty for the model's own
    optimizer: dict[str, Any] | None = None
    device: str = "cpu"
    seconds: float = 0.0
    steps: int = 0
    samples: int = 0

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
        if (version := stored.pop("format", None)) not in range(1, FORMAT + 1):
            raise BadBundleError(f"{path} is in a checkpoint format later than {FORMAT}; upgrade handvox")
        if version == 1 and stored.get("model", "depth") == "depth":
            stored["method"] = dict(_FORMAT_1_DEPTH)
        return cls(**stored)
