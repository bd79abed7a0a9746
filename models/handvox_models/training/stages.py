"""The `depth` model's three networks, and how each is trained."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import nn

from handvox_models.networks.detector import Detector
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.pose import PoseNet
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.losses import Batch, Figures, detector_loss, mesh_loss, pose_loss
from handvox_models.training.samples import Sample, detector_samples, mesh_samples, pose_samples


@dataclass(frozen=True)
class Stage:
    network: Callable[..., nn.Module]
    config: dict[str, Any]
    samples: Callable[..., Iterator[Sample]]  # takes a random generator, and the network of `follows`
    loss: Callable[[Any, Batch], Figures]
    batch_size: int  # on a CPU
    rate: float
    share: float  # of a run's time
    follows: str | None = None  # the stage whose mistakes this one learns from


STAGES = {
    "detector": Stage(Detector, {"widths": [16, 32, 48, 64, 96]}, detector_samples, detector_loss, 32, 3e-3, 0.18),
    "pose": Stage(
        PoseNet,
        {"widths": [32, 48, 96, 192], "blocks": [1, 2, 2], "summary": 256},
        pose_samples,
        pose_loss,
        64,
        2e-3,
        0.7,
        "detector",
    ),
    "mesh": Stage(
        MeshNets,
        {"shape": {"widths": [32, 48, 64]}, "registration": {"nodes": 320, "width": 64, "blocks": 1, "cycles": 2}},
        mesh_samples,
        mesh_loss,
        16,
        2e-3,
        0.12,
        "pose",
    ),
}


def build_network(stage: str, checkpoint: Checkpoint) -> nn.Module:
    """A stage's network with a checkpoint's weights, ready to run."""
    network = STAGES[stage].network(**checkpoint.config)
    network.load_state_dict(checkpoint.weights)
    return network.eval()


def with_earlier_network(stage: Stage, earlier: Checkpoint) -> Stage:
    """The stage with samples that take only a random generator."""
    assert stage.follows
    return replace(stage, samples=partial(stage.samples, earlier=build_network(stage.follows, earlier)))
