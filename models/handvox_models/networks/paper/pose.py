"""V2V-PoseNet, with what the pipeline needs of a pose network and the paper leaves out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.skeleton import JOINT_COUNT
from handvox.voxels.tsdf import GRID
from handvox_models.networks.layers import cell_centres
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
    heatmaps: Tensor  # (N, 21, 44, 44, 44)


def shape_input(tsdf: Tensor, heatmaps: Tensor) -> Tensor:
    """I_S of section 3: the heatmaps, and the TSDF at their size."""
    return torch.cat([heatmaps, functional.avg_pool3d(tsdf[:, None], 2)], 1)


class PaperPose(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.v2v = V2VPoseNet(JOINT_COUNT, width)
        self.summarize = nn.Sequential(nn.AvgPool3d(3, 2), basic(4 * width, 8, 1), nn.Flatten())
        self.head = hand_head(8 * 5**3 + 1, 128, extra=JOINT_COUNT)
        nn.init.normal_(self.v2v.back[-1].get_parameter("weight"), std=1e-3)
        nn.init.zeros_(self.v2v.back[-1].get_parameter("bias"))

    def forward(self, tsdf: Tensor, aligned: Tensor) -> PaperPoseOutput:
        heatmaps, bottom = self.v2v.heatmaps_and_bottom(tsdf[:, None])
        heatmaps = heatmaps.float().contiguous()
        hand = self.head(torch.cat([self.summarize(bottom), aligned[:, None]], 1)).float()
        chances = (heatmaps.flatten(2) * SHARPNESS).softmax(-1).view_as(heatmaps)
        across = chances.sum(2)
        marginals = torch.stack([across.sum(2), across.sum(3), chances.sum((3, 4))], 2)
        joints = (marginals * cell_centres(HEATMAP_GRID, tsdf.device)).sum(-1)
        return PaperPoseOutput(joints, hand[:, :JOINT_COUNT] - 2.5, *hand_outputs(hand[:, JOINT_COUNT:]), heatmaps)
