"""V2V-PoseNet, with what the pipeline needs of a pose network and the paper leaves out."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.pipeline.config import PipelineConfig
from handvox.voxels.kinds import VOXEL_SHAPES
from handvox.voxels.tsdf import GRID
from handvox_models.networks.layers import ShapeInputs, cell_centres
from handvox_models.networks.paper.v2v_pose_net import V2VPoseNet, basic
from handvox_models.networks.pose import hand_head, hand_outputs

HEATMAP_GRID = GRID // 2
_SIGMA = 1.7 * 2 / HEATMAP_GRID
SHARPNESS = 30  # so that even a weak peak outweighs the 85,000 cells around zero


class PaperPoseOutput(NamedTuple):
    """The first five are as in `PoseOutput`."""

    joints: Tensor
    log_errors: Tensor
    palm: Tensor
    angles: Tensor
    logits: Tensor
    heatmaps: Tensor  # (N, J, 44, 44, 44); in training, half as many cells as the network's grid


def _channels(pipeline: PipelineConfig) -> int:
    return math.prod(VOXEL_SHAPES[pipeline.pose.voxels][:-3])


def _with_channels(tsdf: Tensor) -> Tensor:
    return tsdf if tsdf.ndim == 5 else tsdf[:, None]


def soft_argmax(heatmaps: Tensor) -> Tensor:
    """Heatmaps (N, J, z, y, x) to joints (N, J, 3) in cube coordinates."""
    chances = (heatmaps.flatten(2) * SHARPNESS).softmax(-1).view_as(heatmaps)
    across = chances.sum(2)
    marginals = torch.stack([across.sum(2), across.sum(3), chances.sum((3, 4))], 2)
    return (marginals * cell_centres(heatmaps.shape[-1], heatmaps.device)).sum(-1)


def gaussians(joints: Tensor, cells: int = HEATMAP_GRID) -> Tensor:
    """The true heatmaps of joints (N, J, 3), with peaks of 1."""
    x, y, z = torch.exp((joints[..., None] - cell_centres(cells, joints.device)).square() / (-2 * _SIGMA**2)).unbind(2)
    return z[..., :, None, None] * y[..., None, :, None] * x[..., None, None, :]


def _resampled(volumes: Tensor, side: int) -> Tensor:
    return volumes if volumes.shape[-1] == side else functional.interpolate(volumes, (side,) * 3, mode="trilinear")


class ShapeInput(nn.Module):
    """I_S of section 3: the heatmaps, and the TSDF at their size. Table 2 leaves either out."""

    def __init__(self, pipeline: PipelineConfig, inputs: ShapeInputs) -> None:
        super().__init__()
        self.inputs, self.channels = inputs, len(pipeline.layout.joint_names) + _channels(pipeline)

    def forward(self, tsdf: Tensor, heatmaps: Tensor) -> Tensor:
        small = functional.avg_pool3d(_with_channels(tsdf), 2)
        return torch.cat([heatmaps * float(self.inputs != "voxels"), small * float(self.inputs != "heatmaps")], 1)


class PaperPose(nn.Module):
    """On a coarser `grid`, a multiple of 8, it hands on Gaussians at its joints in place of its own heatmaps."""

    def __init__(self, pipeline: PipelineConfig, width: int, grid: int = GRID) -> None:
        super().__init__()
        self.joint_count, self.grid = len(pipeline.layout.joint_names), grid
        self.v2v = V2VPoseNet(self.joint_count, width, _channels(pipeline))
        self.summarize = nn.Sequential(nn.AvgPool3d(3, 2), basic(4 * width, 8, 1), nn.Flatten())
        self.head = hand_head(8 * 5**3 + 1, 128, extra=self.joint_count)
        nn.init.normal_(self.v2v.back[-1].get_parameter("weight"), std=1e-3)
        nn.init.zeros_(self.v2v.back[-1].get_parameter("bias"))

    def forward(self, tsdf: Tensor, aligned: Tensor) -> PaperPoseOutput:
        heatmaps, bottom = self.v2v.heatmaps_and_bottom(_resampled(_with_channels(tsdf), self.grid))
        heatmaps = heatmaps.float().contiguous()
        hand = self.head(torch.cat([self.summarize(_resampled(bottom, GRID // 8)), aligned[:, None]], 1)).float()
        log_errors, rest = hand[:, : self.joint_count] - 2.5, hand[:, self.joint_count :]
        joints = soft_argmax(heatmaps)
        heatmaps = heatmaps if self.training or self.grid == GRID else gaussians(joints)
        return PaperPoseOutput(joints, log_errors, *hand_outputs(rest), heatmaps)
