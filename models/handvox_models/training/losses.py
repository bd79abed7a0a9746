"""What each network is trained to lower. Each function returns its loss first, then figures to show."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handvox.voxels.occupancy import SHAPE_GRID, hand_occupancy
from handvox_models.networks.detector import Detector
from handvox_models.networks.dispvox import DispVoxNet
from handvox_models.networks.layers import cell_centres
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.mesh_graph import gather
from handvox_models.networks.pose import PoseNet, PoseOutput
from handvox_models.networks.shape import occupancy_grid
from handvox_models.networks.verifier import Verifier

Batch = dict[str, Tensor]
Figures = dict[str, Tensor]


def _mean_over(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


def voxels_of(batch: Batch) -> Tensor:
    """Whole volumes travel as bytes."""
    return batch["voxels"] if batch["voxels"].is_floating_point() else batch["voxels"] / 127


def mean_error_mm(vertices: Tensor, batch: Batch) -> Tensor:
    return (distance(vertices, batch["vertices"]).mean(1) * batch["half_cube_m"]).mean() * 1000


def distance(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    return ((a - b).square().sum(dim) + 1e-6).sqrt()


def detector_loss(network: Detector, batch: Batch) -> Figures:
    maps, targets, weights = network(batch["depth_m"], batch["focal"]), batch["targets"], batch["weights"]
    on_hand = weights * targets[:, 0]
    entropy = functional.binary_cross_entropy_with_logits(maps[:, 0], targets[:, 0], weights, reduction="sum")
    entropy = entropy / (40 * len(maps))
    vote_m = _mean_over(distance(maps[:, 1:], targets[:, 1:], 1), on_hand)
    recall = _mean_over((maps[:, 0] > 0).float(), on_hand)
    return {"loss": entropy + 20 * vote_m, "entropy": entropy, "vote_mm": vote_m * 1000, "recall": recall}


def verifier_loss(network: Verifier, batch: Batch) -> Figures:
    logits, is_hand = network(batch["crop_m"], batch["centre_z_m"]), batch["classes"][:, 0]
    entropy = functional.binary_cross_entropy_with_logits(logits, batch["classes"], reduction="none")
    correct = ((logits > 0) == batch["classes"]).float()
    return {
        "loss": entropy[:, 0].mean() + 0.4 * _mean_over(entropy[:, 1], is_hand),
        "found": _mean_over(correct[:, 0], is_hand),
        "refused": _mean_over(correct[:, 0], 1 - is_hand),
        "side": _mean_over(correct[:, 1], is_hand),
    }


def voting_loss(out: PoseOutput, cells: Tensor, joints: Tensor) -> Tensor:
    """(N, J): the cells around each joint should be the likely ones, and vote for it."""
    across = (joints[..., :2, None] - cells[:2, 0]).square().sum(2)
    bump = (across * (-0.5 * cells.shape[-1] / 1.6**2)).softmax(-1)
    entropy = -(bump * out.log_heatmaps).sum(-1)
    return 0.25 * entropy + 2 * (bump * (out.votes - joints.transpose(1, 2)[..., None]).abs().sum(1)).sum(-1)


def pose_loss(network: PoseNet, batch: Batch) -> Figures:
    out = network(voxels_of(batch), batch["aligned"])
    return hand_loss(out[:5], voting_loss(out, network.cells, batch["joints"]), batch)


def hand_loss(outputs: Sequence[Tensor], heatmap_loss: Tensor, batch: Batch, joint_weight: float = 10) -> Figures:
    """The loss of either model's pose outputs, with its own `heatmap_loss` (N, J) added."""
    joints, log_errors, palm, angles, logits = outputs
    (is_hand, right), aligned = batch["classes"].unbind(1), batch["aligned"]
    # Only an aligned right hand's joints are ever reported; the other looks just place the next cube.
    final, (with_joints, with_rotations) = is_hand * aligned * right, batch["known"].unbind(1)
    errors = distance(joints, batch["joints"])
    likelihood = errors.detach() * torch.exp(-log_errors) + log_errors
    per_hand = with_joints * (joint_weight * errors + heatmap_loss + 0.1 * likelihood).mean(1) + with_rotations * (
        0.6 * distance(palm, batch["palm"]).mean(1) + 2 * (angles - batch["angles"]).abs().mean(1)
    )
    classes = functional.binary_cross_entropy_with_logits(logits, batch["classes"], reduction="none")
    errors_mm, correct = errors.mean(1) * batch["half_cube_m"] * 1000, ((logits > 0) == batch["classes"]).float()
    return {
        "loss": _mean_over(per_hand, is_hand + final)
        + 0.7 * classes[:, 0].mean()
        + 0.9 * _mean_over(classes[:, 1], is_hand),
        "aligned_mm": _mean_over(errors_mm, with_joints * final),
        "first_mm": _mean_over(errors_mm, with_joints * (1 - aligned)),
        "side": _mean_over(correct[:, 1], is_hand * (1 - aligned)),
        "is_hand": correct[:, 0].mean(),
    }


def mesh_loss(nets: MeshNets, batch: Batch, start: Tensor | None = None) -> Figures:
    """Equation 3 on a random quarter of the layers, and equations 4 and 8 unsquared, which outliers sway less.

    The registration learns on the network's own surface, or on `start`.
    """
    out, truth = nets.shape(batch["voxels"], batch["joints"], batch.get("posed")), batch["vertices"]
    z, layers = cell_centres(SHAPE_GRID, truth.device), slice(int(torch.randint(4, ())), None, 4)
    entropy = functional.binary_cross_entropy_with_logits(
        occupancy_grid(out.spans, z[layers].contiguous()).clamp(min=-40), batch["occupancy"][:, layers].float()
    )
    surface, graph = out.surface.detach() if start is None else start, nets.registration.graph
    cycles = nets.registration(surface, out.spans.detach(), out.context, out.front_z)
    meshes = {"surface": out.surface}
    meshes |= {f"cycle_{i + 1}": surface + graph.to_vertices(moves) for i, moves in enumerate(cycles)}
    # Neighbours that move alike cannot fold the mesh.
    bend = distance(cycles[-1], gather(cycles[-1], graph.neighbours).mean(1)).mean()
    # Sliding along the skin shows far less than leaving it, so the error along the normal counts again.
    misses = gather(surface - truth, graph.vertex_ids) + cycles[-1]
    off_skin = (misses * graph.normals(truth)).sum(-1).abs().mean()
    errors = distance(torch.stack([*meshes.values()]), truth).mean((1, 2))
    loss = 40 * off_skin + 25 * entropy + 20 * errors.sum() + 8 * bend
    return {"loss": loss, "entropy": entropy} | {
        f"{name}_mm": mean_error_mm(mesh, batch) for name, mesh in meshes.items()
    }


def displacement_loss(network: DispVoxNet, batch: Batch, surface: Tensor, occupancy_logits: Tensor) -> Figures:
    """Equation 5 where the vertices read the field, unsquared. Half the surfaces are bent first, for more to undo."""
    count, device = len(surface), surface.device
    waves = torch.sin(
        surface @ torch.randn(count, 3, 6, device=device) * 2.5 + 7 * torch.rand(count, 1, 6, device=device)
    )
    bends = torch.randn(count, 6, 3, device=device) * (torch.rand(count, 1, 1, device=device) - 0.5).relu() * 0.07
    surface = surface + (waves @ bends).float()
    grids = np.stack([hand_occupancy(vertices, network.layout) for vertices in surface.cpu().numpy()])
    moved = surface + network(surface, torch.from_numpy(grids).to(device).float(), occupancy_logits)
    loss = 40 * distance(moved, batch["vertices"]).mean()
    return {"loss": loss, "surface_mm": mean_error_mm(surface, batch), "mm": mean_error_mm(moved, batch)}


def dispvox_loss(network: DispVoxNet, batch: Batch, mesh: MeshNets) -> Figures:
    out = mesh.shape(batch["voxels"], batch["joints"], batch.get("posed"))
    return displacement_loss(
        network, batch, out.surface, occupancy_grid(out.spans, cell_centres(SHAPE_GRID, out.spans.device))
    )
