"""DispVoxNet (Shimada et al., 2019), as HandVoxNet++ uses it: a 3D U-Net from two grids to displacements."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.paper.v2v_pose_net import basic, up

_MOVE_UNIT = 0.03


def _shrink(inputs: int, outputs: int, factor: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv3d(inputs, outputs, factor, factor), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class DispVoxNet(nn.Module):
    """The field of displacements is the sum of one at 16 cells and one at 32, which vertices read trilinearly."""

    def __init__(self, pipeline: PipelineConfig, widths: list[int]) -> None:
        super().__init__()
        self.layout, (fine, middle, coarse) = pipeline.layout, widths
        self.fine = nn.Sequential(_shrink(2, 2 * fine, 4), basic(2 * fine, fine, 1), basic(fine, fine, 3))
        self.middle = nn.Sequential(_shrink(fine, middle, 2), basic(middle, middle, 3))
        self.coarse = nn.Sequential(_shrink(middle, coarse, 2), basic(coarse, coarse, 3), up(coarse, middle))
        self.up_middle = nn.Sequential(basic(middle, middle, 3), up(middle, fine))
        self.up_fine = basic(fine, fine, 3)
        self.heads = nn.ModuleList([nn.Conv3d(fine, 3, 1), nn.ConvTranspose3d(fine, 3, 2, 2)])
        for weight in self.heads.parameters():
            nn.init.zeros_(weight)

    def forward(self, surface: Tensor, surface_grid: Tensor, occupancy_logits: Tensor) -> Tensor:
        """The moves (N, V, 3) of `surface`, whose voxels are `surface_grid` (N, 64, 64, 64)."""
        stacked = torch.stack([surface_grid, occupancy_logits.sigmoid() - surface_grid], 1)
        fine = self.fine(stacked.contiguous(memory_format=torch.channels_last_3d) if self.training else stacked)
        middle = self.middle(fine)
        fine = self.up_fine(fine + self.up_middle(middle + self.coarse(middle)))
        at = surface[:, None, None]
        first, second = (functional.grid_sample(head(fine).float(), at, align_corners=False) for head in self.heads)
        return (first + second)[:, :, 0, 0].transpose(1, 2) * _MOVE_UNIT
