"""The verifier: whether a hand is at the middle of a wide crop of depth, and its side."""

import torch
from torch import Tensor, nn

from handvox.modalities.depth_views import CROP_M, CROP_PX
from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.layers import cell_centres, conv, down, relief

_FLAT_CHANNELS, _FLAT_CELLS, _HAND_M = 32, 6, 0.08


class Verifier(nn.Module):
    middle: Tensor

    def __init__(self, _: PipelineConfig, widths: list[int], summary: int) -> None:
        super().__init__()
        stem, fine, middle, coarse = widths
        self.body = nn.Sequential(
            conv(8, stem, stride=2),
            down(stem, fine, 1),
            down(fine, middle, 1),
            down(middle, coarse, 1),
            conv(coarse, _FLAT_CHANNELS, 1),
            nn.Flatten(),
            nn.Linear(_FLAT_CHANNELS * _FLAT_CELLS**2, summary, bias=False),
            nn.BatchNorm1d(summary),
            nn.ReLU(),
        )
        self.head = nn.Linear(summary, 2)
        near_middle = torch.exp(-(cell_centres(CROP_PX) * (CROP_M / 2 / _HAND_M)).square() / 2)
        self.register_buffer("middle", near_middle[:, None] * near_middle, persistent=False)

    def forward(self, crop_m: Tensor, centre_z_m: Tensor) -> Tensor:
        """Depth (N, 88, 88) and the depth of its centre (N,) to (N, 2) logits: a hand, and a right one."""
        with torch.autocast(crop_m.device.type, enabled=False):
            valid = (crop_m[:, None] > 0).float()
            behind = ((crop_m[:, None] - centre_z_m.view(-1, 1, 1, 1)) * (2 / CROP_M) * valid + 1 - valid).clamp(-1, 1)
            near = (behind * (CROP_M / 2 / _HAND_M)).clamp(-1, 1)
            shape = (each.clamp(-1, 1) for each in relief(behind * (CROP_PX / 4)))
            stacked = torch.cat([valid, behind, near, 1 - near.abs(), valid * self.middle, *shape], 1)
        stacked = stacked.contiguous(memory_format=torch.channels_last) if self.training else stacked
        logits: Tensor = self.head(self.body(stacked)).float()
        return logits
