"""The `depth` model's three networks, and how each is trained."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator
from torch import nn

from handvox_models.networks.detector import Detector
from handvox_models.networks.pose import PoseNet
from handvox_models.training.losses import Batch, Figures, detector_loss, pose_loss
from handvox_models.training.samples import Sample, detector_samples, pose_samples


@dataclass(frozen=True)
class Stage:
    network: Callable[..., nn.Module]
    config: dict[str, Any]
    samples: Callable[[Generator], Iterator[Sample]]
    loss: Callable[[Any, Batch], Figures]
    batch_size: int  # on a CPU
    rate: float
    share: float  # of a run's time


STAGES = {
    "detector": Stage(Detector, {"widths": [16, 32, 48, 64, 96]}, detector_samples, detector_loss, 32, 3e-3, 0.18),
    "pose": Stage(
        PoseNet, {"widths": [32, 48, 96, 192], "blocks": [1, 2, 2], "summary": 256}, pose_samples, pose_loss, 64, 2e-3, 0.7
    ),
}
