"""The finder of hands in whole pictures: MobileNetV4-Conv-Small (Qin et al., 2024) under a small feature pyramid."""

import torch
from torch import Tensor, nn

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.color.imagenet import Pretrained, Standardized, imagenet_weights
from handvox_models.networks.layers import Up, conv

IMAGENET_WEIGHTS = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
# Each block's first and middle depthwise kernel (0 for none), and its expansion. A stage's first block has stride 2.
_MIDDLE = ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4))
_COARSE = ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4))
_RARE_LOGIT = -4.0


def _depthwise(width: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(width, width, kernel, stride, kernel // 2, groups=width, bias=False), nn.BatchNorm2d(width)]


class _InvertedBottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, first: int, middle: int, expansion: int) -> None:
        super().__init__()
        wide, self.is_residual = inputs * expansion, inputs == outputs
        self.dw_start = nn.Sequential(*_depthwise(inputs, first, 1) if first else ())
        self.pw_exp = conv(inputs, wide, 1)
        stride = 1 if self.is_residual else 2
        self.dw_mid = nn.Sequential(*(*_depthwise(wide, middle, stride), nn.ReLU(inplace=True)) if middle else ())
        self.pw_proj = conv(wide, outputs, 1)[:2]

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.is_residual else y


def _stage(inputs: int, outputs: int, blocks: tuple[tuple[int, int, int], ...]) -> nn.Sequential:
    return nn.Sequential(*(_InvertedBottleneck(outputs if i else inputs, outputs, *b) for i, b in enumerate(blocks)))


class Finder(Pretrained):
    def __init__(self, _: PipelineConfig, width: int) -> None:
        super().__init__()
        self.standardized, self.stem = Standardized(), conv(3, 32, stride=2)
        self.blocks = nn.ModuleList(
            [
                nn.Sequential(conv(32, 32, stride=2), conv(32, 32, 1)),
                nn.Sequential(conv(32, 96, stride=2), conv(96, 64, 1)),
                _stage(64, 96, _MIDDLE),
                _stage(96, 128, _COARSE),
            ]
        )
        self.up_middle, self.up_fine = Up(128, 96, conv(96, width)), Up(width, 64, conv(64, width, 1))
        self.mix = nn.Sequential(*_depthwise(width, 3, 1), conv(width, width, 1))
        self.head = nn.Conv2d(width, 4, 1)
        nn.init.zeros_(self.head.weight)
        self.head.get_parameter("bias").data = torch.tensor([_RARE_LOGIT, 0, 0, 0])
        self.keep(self.stem, self.blocks[0], self.blocks[1])

    def forward(self, pictures: Tensor) -> Tensor:
        """sRGB (N, 3, H, W) from 0 to 1, to the votes (N, 4, H / 8, W / 8) that `color_finder` reads."""
        fine = self.blocks[1](self.blocks[0](self.stem(self.standardized(pictures))))
        middle = self.blocks[2](fine)
        votes: Tensor = self.head(self.mix(self.up_fine(self.up_middle(self.blocks[3](middle), middle), fine)))
        return votes.float()

    def load_imagenet(self) -> None:
        weights = {}
        for key, value in imagenet_weights(IMAGENET_WEIGHTS).items():
            key = "stem." + key.replace("conv_stem", "conv") if key.startswith(("conv_stem", "bn1")) else key
            weights[key.replace(".conv.", ".0.").replace(".bn1.", ".1.").replace(".bn.", ".1.")] = value
        own = self.state_dict()
        self.load_state_dict(own | {key: weights[key] for key in own if key.startswith(("stem", "blocks"))})
