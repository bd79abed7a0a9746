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
SHARPNESS = 30  # so that even a weak peak outweighs the 85,000 cells around zero


class PaperPoseOutput(NamedTuple):
    """The first five are as in `PoseOutput`."""

    joints: Tensor
    log_errors: Tensor
    palm: Tensor
    angles: Tensor
    logits: Tensor
    heatmaps: Tensor  # (N, J, 44, 44, 44)


def _channels(pipeline: PipelineConfig) -> int:
    return math.prod(VOXEL_SHAPES[pipeline.pose.voxels][:-3])


def _with_channels(tsdf: Tensor) -> Tensor:
    return tsdf if tsdf.ndim == 5 else tsdf[:, None]


def soft_argmax(heatmaps: Tensor) -> Tensor:
    """Heatmaps (N, J, 44, 44, 44) to joints (N, J, 3) in cube coordinates."""
    chances = (heatmaps.flatten(2) * SHARPNESS).softmax(-1).view_as(heatmaps)
    across = chances.sum(2)
    marginals = torch.stack([across.sum(2), across.sum(3), chances.sum((3, 4))], 2)
    return (marginals * cell_centres(HEATMAP_GRID, heatmaps.device)).sum(-1)


class ShapeInput(nn.Module):
    """I_S of section 3: the heatmaps, and the TSDF at their size. Table 2 leaves either out."""

    def __init__(self, pipeline: PipelineConfig, inputs: ShapeInputs) -> None:
        super().__init__()
        self.inputs, self.channels = inputs, len(pipeline.layout.joint_names) + _channels(pipeline)

    def forward(self, tsdf: Tensor, heatmaps: Tensor) -> Tensor:
        small = functional.avg_pool3d(_with_channels(tsdf), 2)
        return torch.cat([heatmaps * float(self.inputs != "voxels"), small * float(self.inputs != "heatmaps")], 1)


class PaperPose(nn.Module):
    def __init__(self, pipeline: PipelineConfig, width: int) -> None:
        super().__init__()
        self.joint_count = len(pipeline.layout.joint_names)
        self.v2v = V2VPoseNet(self.joint_count, width, _channels(pipeline))
        self.summarize = nn.Sequential(nn.AvgPool3d(3, 2), basic(4 * width, 8, 1), nn.Flatten())
        self.head = hand_head(8 * 5**3 + 1, 128, extra=self.joint_count)
        nn.init.normal_(self.v2v.back[-1].get_parameter("weight"), std=1e-3)
        nn.init.zeros_(self.v2v.back[-1].get_parameter("bias"))

    def forward(self, tsdf: Tensor, aligned: Tensor) -> PaperPoseOutput:
        heatmaps, bottom = self.v2v.heatmaps_and_bottom(_with_channels(tsdf))
        heatmaps = heatmaps.float().contiguous()
        hand = self.head(torch.cat([self.summarize(bottom), aligned[:, None]], 1)).float()
        log_errors, rest = hand[:, : self.joint_count] - 2.5, hand[:, self.joint_count :]
        return PaperPoseOutput(soft_argmax(heatmaps), log_errors, *hand_outputs(rest), heatmaps)
