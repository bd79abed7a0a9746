"""What `handvox bench` compares with."""

from collections.abc import Callable

import torch

from handvox.voxels.tsdf import GRID
from handvox_models.networks.paper.v2v_pose_net import V2VPoseNet


def v2v_pass() -> Callable[[], object]:
    """One pass on the CPU, at batch 1, without gradients. Its weights do not affect its time."""
    network, tsdf = V2VPoseNet().eval(), torch.rand(1, 1, GRID, GRID, GRID)
    return torch.inference_mode()(lambda: network(tsdf))
