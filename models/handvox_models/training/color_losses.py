"""The `color` model's losses (sections 3.1 and 3.2)."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from handvox.hand.cloud import part_counts
from handvox_models.networks.color.net import ColorNet
from handvox_models.training.augment import relit
from handvox_models.training.losses import Batch, Figures, distance, hand_loss, voting_loss
from handvox_models.training.optimizer import FIRST_PHASE

_CLOUDS_A_BATCH = 6  # the assignments run on the CPU, one after another


def chamfer(cloud: Tensor, truth: Tensor) -> Tensor:
    """Equation 1, for clouds (N, P, 3)."""
    squares = torch.cdist(cloud, truth).square()
    return squares.amin(1).mean(1) + squares.amin(2).mean(1)


def earth_movers(cloud: Tensor, truth: Tensor) -> Tensor:
    """Equation 2, exact, and divided by the number of points."""
    matches = np.stack([linear_sum_assignment(costs)[1] for costs in torch.cdist(cloud.detach(), truth).cpu().numpy()])
    return distance(cloud, truth.take_along_dim(torch.from_numpy(matches).to(truth.device)[..., None], 1)).mean(1)


def cloud_loss(network: ColorNet, cloud: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 3, and its global Earth Mover's distance. Only the local decoders have local terms."""
    decoder = network.cloud_decoder
    counts = part_counts(decoder.layout, cloud.shape[1]).tolist()
    with torch.autocast(cloud.device.type, enabled=False):
        whole = earth_movers(cloud, truth)
        terms = [chamfer(cloud, truth) + whole]
        if decoder.template == "parts":
            terms += [
                chamfer(*pair) + earth_movers(*pair)
                for pair in zip(cloud.split(counts, 1), truth.split(counts, 1), strict=True)
            ]
    return torch.stack(terms).sum(0).mean(), whole


def color_loss(network: ColorNet, batch: Batch, two_phases: bool = False, reconstruct: bool = True) -> Figures:
    """Pose and cloud together; or, in `two_phases`, first the cloud alone, as the paper trains."""
    pose, code = network(relit(batch["picture"]), batch["aligned"])
    # Where depth counts for less, its label moves towards the network's own answer.
    across, depth = batch["joints"].split(2, -1)
    depth = pose.joints.detach()[..., 2:].lerp(depth, batch["depth_weight"][:, None, None])
    batch = batch | {"joints": torch.cat([across, depth], -1)}
    figures = hand_loss(
        pose[:5], voting_loss(pose, network.cells, batch["joints"]) if network.heatmaps else code[:, :1] * 0, batch
    )
    final = batch["aligned"] * batch["classes"].prod(1) * (batch["depth_weight"] == 1)
    chosen = final.argsort(descending=True, stable=True)[: max(min(int(final.sum()), _CLOUDS_A_BATCH), 1)]
    cloud = network.cloud_decoder(code[chosen], pose.joints[chosen].detach(), batch["template"][chosen])
    loss, moved = cloud_loss(network, cloud, batch["cloud"][chosen])
    pose_weight = float(not two_phases or not reconstruct or batch["progress"] >= FIRST_PHASE)
    figures["loss"] = figures["loss"] * pose_weight + loss * final.max() * reconstruct * (
        0.5 if network.heatmaps else 2
    )
    return figures | {"cloud_mm": (moved * batch["half_cube_m"][chosen]).mean() * 1000}
