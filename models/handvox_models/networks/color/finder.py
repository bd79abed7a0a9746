"""The finder of hands in whole pictures: MobileNet under a small feature pyramid."""

import torch
from torch import Tensor, nn

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.color.mobilenet import MobileNet, depthwise
from handvox_models.networks.layers import Up, conv

_RARE_LOGIT = -4.0


class Finder(MobileNet):
    def __init__(self, _: PipelineConfig, width: int) -> None:
        super().__init__(kept=3)
        fine, middle, coarse = self.widths
        self.up_middle = Up(coarse, middle, conv(middle, width))
        self.up_fine = Up(width, fine, conv(fine, width, 1))
        self.mix = nn.Sequential(*depthwise(width, 3, 1), conv(width, width, 1))
        self.head = nn.Conv2d(width, 4, 1)
        nn.init.zeros_(self.head.weight)
        self.head.get_parameter("bias").data = torch.tensor([_RARE_LOGIT, 0, 0, 0])

    def forward(self, pictures: Tensor) -> Tensor:
        """sRGB (N, 3, H, W) from 0 to 1, to the votes (N, 4, H / 8, W / 8) that `color_finder` reads."""
        fine, middle, coarse = self.features(pictures)
        votes: Tensor = self.head(self.mix(self.up_fine(self.up_middle(coarse, middle), fine)))
        return votes.float()
