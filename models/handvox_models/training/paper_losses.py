"""The `paper` model's losses (HandVoxNet++, section 4). The constant factors keep gradients near the clipping norm."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox_models.networks.dispvox import DispVoxNet
from handvox_models.networks.paper.pose import SHARPNESS, gaussians
from handvox_models.training.losses import (
    Batch,
    Figures,
    displacement_loss,
    distance,
    hand_loss,
    mean_error_mm,
    voxels_of,
)

_SURE_LOGIT = 8.0


def _posed(pose: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
    """The TSDF, and the trained pose network's heatmaps."""
    tsdf = voxels_of(batch)
    return tsdf, pose(tsdf, torch.ones_like(batch["half_cube_m"])).heatmaps


def pose_loss(network: nn.Module, batch: Batch, as_published: bool = False) -> Figures:
    """Squared distance to Gaussians of peak 1, and the losses of the added head.

    That alone starts slowly, since zero is nearly right everywhere. So a cross-entropy and the joints' distance
    lead, unless `as_published`.
    """
    out = network(voxels_of(batch), batch["aligned"])
    truth = gaussians(batch["joints"], out.heatmaps.shape[-1])
    squared = (out.heatmaps - truth).square().sum((2, 3, 4))
    if as_published:
        return hand_loss(out[:5], 0.1 * squared, batch, joint_weight=0)
    peaks = functional.normalize(truth.flatten(2) ** 3, p=1, dim=-1)
    entropy = -(peaks * (out.heatmaps.flatten(2) * SHARPNESS).log_softmax(-1)).sum(-1)
    return hand_loss(out[:5], 0.5 * entropy + 0.02 * squared.log1p(), batch)


def occupancy_loss(network: nn.Module, batch: Batch, pose: nn.Module) -> Figures:
    """Equation 3."""
    entropy = functional.binary_cross_entropy_with_logits(network(*_posed(pose, batch)), batch["occupancy"].float())
    return {"loss": 25 * entropy, "entropy": entropy}


def _vertex_loss(vertices: Tensor, batch: Batch, as_published: bool) -> Tensor:
    """The published distances are squared, which lets the few hands that are read wrongly outweigh the rest."""
    errors = distance(vertices, batch["vertices"])
    return 100 * errors.square().mean() if as_published else 20 * errors.mean()


def surface_loss(network: nn.Module, batch: Batch, pose: nn.Module, as_published: bool = False) -> Figures:
    """Equation 4."""
    surface = network(*_posed(pose, batch))
    return {"loss": _vertex_loss(surface, batch, as_published), "mm": mean_error_mm(surface, batch)}


def register_loss(
    network: nn.Module,
    batch: Batch,
    pose: nn.Module,
    surface: nn.Module,
    occupancy: nn.Module,
    as_published: bool = False,
) -> Figures:
    """Equation 8, after the registration and after its refinement. As published, the occupancy is the true one."""
    posed = _posed(pose, batch)
    start, logits = surface(*posed), (batch["occupancy"] * 2.0 - 1) * _SURE_LOGIT if as_published else occupancy(*posed)
    first, refined = network(start, logits)
    return {
        "loss": _vertex_loss(torch.stack([first, refined]), batch, as_published),
        "surface_mm": mean_error_mm(start, batch),
        "first_mm": mean_error_mm(first, batch),
        "mm": mean_error_mm(refined, batch),
    }


def dispvox_loss(
    network: DispVoxNet, batch: Batch, pose: nn.Module, surface: nn.Module, occupancy: nn.Module
) -> Figures:
    posed = _posed(pose, batch)
    return displacement_loss(network, batch, surface(*posed), occupancy(*posed))
