"""The pose network: a heatmap for each joint, and what else the hand model needs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.skeleton import FREE_ANGLES
from handvox.pipeline.config import PipelineConfig
from handvox.voxels.kinds import VOXEL_SHAPES
from handvox.voxels.tsdf import GRID
from handvox_models.networks.columns import COLUMN_FEATURES, ColumnFeatures
from handvox_models.networks.layers import Residual, Up, cell_centres, conv, down

CELLS = GRID // 4
_SUMMARY_CHANNELS, _SUMMARY_CELLS = 32, 6
_OFFSET_UNITS = (0.1, 0.1, 0.4)


class PoseOutput(NamedTuple):
    """Positions are in cube coordinates."""

    joints: Tensor  # (N, J, 3)
    log_errors: Tensor  # (N, J): each joint's expected error
    palm: Tensor  # (N, 2, 3): the palm's y and z axes, not normalized
    angles: Tensor  # (N, free angles) radians
    logits: Tensor  # (N, 2): it is a hand; it is a right hand as the cube shows it
    log_heatmaps: Tensor  # (N, J, cells)
    votes: Tensor  # (N, 3, J, cells): where each cell puts each joint


def hand_head(inputs: int, width: int, extra: int = 0) -> nn.Sequential:
    """Gives `extra` values of the caller's, then what `hand_outputs` splits."""
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, extra + 8 + int(FREE_ANGLES.sum())))


def hand_outputs(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`palm`, `angles` and `logits`."""
    return values[:, 2:8].reshape(-1, 2, 3), values[:, 8:], values[:, :2]


def cell_grid(side: int) -> Tensor:
    """(6, 1, cells): each cell's centre, and the units of its offsets."""
    y, x = torch.meshgrid(cell_centres(side), cell_centres(side), indexing="ij")
    return torch.stack([x, y, 0 * x, *(0 * x + unit for unit in _OFFSET_UNITS)]).view(6, 1, -1)


def voted_pose(head: nn.Module, features: Tensor, cells: Tensor, hand: Tensor) -> PoseOutput:
    """`head` turns each cell's features (N, C, H, W) into a logit, a 3D offset and a log error for each joint.

    It is linear, so the mean of the votes is the vote of the mean features. Only training needs each cell's vote.
    """
    weight = head.get_parameter("weight").view(5, -1, features.shape[1])
    bias = head.get_parameter("bias").view(5, -1)
    with torch.autocast(features.device.type, enabled=False):
        features = features.float()
        logits = functional.conv2d(features, weight[0, ..., None, None], bias[0]).flatten(2)
        heatmaps, rows = logits.softmax(-1), features.permute(0, 2, 3, 1).flatten(1, 2)
        offsets = ((heatmaps @ rows)[:, None] * weight[1:4]).sum(-1) + bias[1:4]
        joints = offsets.transpose(1, 2) * cells[3:, 0, 0] + heatmaps @ cells[:3, 0].T
        log_errors = ((heatmaps.detach() @ rows) * weight[4]).sum(-1) + (bias[4] - 2.5)
        each = torch.unflatten(functional.linear(rows, weight[1:4].flatten(0, 1), bias[1:4].flatten()).mT, 1, (3, -1))
    return PoseOutput(joints, log_errors, *hand_outputs(hand), logits.log_softmax(-1), each * cells[3:] + cells[:3])


class PoseNet(nn.Module):
    """A U-Net. Each cell of a joint's 22 x 22 heatmap carries a 3D vote, and the soft-argmax averages the votes."""

    cells: Tensor

    def __init__(self, pipeline: PipelineConfig, widths: list[int], blocks: list[int], summary: int) -> None:
        super().__init__()
        stem, fine, middle, coarse = widths
        joint_count = len(pipeline.layout.joint_names)
        if pipeline.pose.voxels == "columns":
            self.features: nn.Module = ColumnFeatures()
            self.stem = conv(COLUMN_FEATURES + 1, stem, 4, 2)
        else:  # a whole volume, with z as channels
            self.features = nn.Flatten(1, -3)
            self.stem = conv(math.prod(VOXEL_SHAPES[pipeline.pose.voxels][:-2]) + 1, stem, 2, 2)
        self.fine, self.middle = down(stem, fine, blocks[0]), down(fine, middle, blocks[1])
        self.coarse = down(middle, coarse, blocks[2])
        flat = _SUMMARY_CHANNELS * _SUMMARY_CELLS**2
        self.summarize = nn.Sequential(
            conv(coarse, _SUMMARY_CHANNELS, 1),
            nn.Flatten(),
            nn.Linear(flat, summary, bias=False),
            nn.BatchNorm1d(summary),
            nn.ReLU(),
        )
        self.spread = nn.Linear(summary, coarse)
        self.up_middle, self.up_fine = Up(coarse, middle, Residual(middle)), Up(middle, fine, Residual(fine))
        self.cell_head = nn.Sequential(conv(fine, 2 * fine, 1), nn.Conv2d(2 * fine, 5 * joint_count, 1))
        self.hand_head = hand_head(summary + middle, summary)
        self.register_buffer("cells", cell_grid(CELLS), persistent=False)

    def forward(self, voxels: Tensor, aligned: Tensor) -> PoseOutput:
        """`aligned` (N,) is 1 where the cube was placed on an earlier pose: upright, and mirrored for a left hand."""
        features = self.features(voxels)
        stacked = torch.cat([features, aligned.view(-1, 1, 1, 1).expand_as(features[:, :1])], 1)
        fine = self.fine(self.stem(stacked.contiguous(memory_format=torch.channels_last) if self.training else stacked))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        summary = self.summarize(coarse)
        middle = self.up_middle(coarse + self.spread(summary)[..., None, None], middle)
        hand = self.hand_head(torch.cat([summary, middle.mean((2, 3))], 1)).float()
        widen, head = self.cell_head
        return voted_pose(head, widen(self.up_fine(middle, fine)), self.cells, hand)
