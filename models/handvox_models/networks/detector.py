"""The detector: which pixels of a shrunken frame are on a hand, and where that hand's centre is."""

import torch
from torch import Tensor, nn

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.layers import Up, conv, down, relief

_VOTE_UNIT_M = 0.05


class Detector(nn.Module):
    """Sees shape and true size, and not distance, so it carries over to any lens."""

    def __init__(self, _: PipelineConfig, widths: list[int]) -> None:
        super().__init__()
        stem, fine, middle, coarse, widest = widths
        self.fine = nn.Sequential(conv(6, stem, stride=2), conv(stem, fine, stride=2))
        self.middle, self.coarse, self.widest = down(fine, middle, 1), down(middle, coarse, 1), down(coarse, widest, 1)
        self.up_coarse = Up(widest, coarse, conv(coarse, coarse))
        self.up_middle = Up(coarse, middle, conv(middle, middle))
        self.up_fine = Up(middle, fine, conv(fine, fine, 1))
        self.head = nn.Conv2d(fine, 4, 1)
        nn.init.constant_(self.head.get_parameter("bias")[:1], -4)

    def forward(self, depth_m: Tensor, focal: Tensor) -> Tensor:
        """Depth (N, 128, 160) and focal lengths (N,) to (N, 4, 32, 40), for every fourth pixel.

        The channels are the logit of being on a hand, and the offset in metres from the pixel's point to the centre.
        """
        with torch.autocast(depth_m.device.type, enabled=False):
            valid = (depth_m[:, None] > 0).float()
            z_m = (depth_m[:, None] + (1 - valid) * 4).clamp(max=4)
            log_z, focal = z_m.log(), focal.view(-1, 1, 1, 1)
            slopes, size = relief(log_z), (log_z + (5 - focal.log())) * valid
            shape = *(each * (focal * 0.35) for each in slopes), slopes[2] * z_m * 8
            stacked = torch.cat([valid, size, *(each.clamp(-1, 1) for each in shape)], 1)
        fine = self.fine(stacked.contiguous(memory_format=torch.channels_last) if self.training else stacked)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        coarse = self.up_coarse(self.widest(coarse), coarse)
        maps = self.head(self.up_fine(self.up_middle(coarse, middle), fine)).float()
        return torch.cat([maps[:, :1], maps[:, 1:] * _VOTE_UNIT_M], 1)
