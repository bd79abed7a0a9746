"""MobileNetV4-Conv-Small (Qin et al., 2024), the encoder that a CPU runs fastest."""

from torch import Tensor, nn

from handvox_models.networks.color.imagenet import Pretrained, Standardized, imagenet_weights
from handvox_models.networks.layers import conv

IMAGENET_WEIGHTS = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
# Each block's first and middle depthwise kernel (0 for none), and its expansion. A stage's first block has stride 2.
_MIDDLE = ((5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4))
_COARSE = ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4))


def depthwise(width: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(width, width, kernel, stride, kernel // 2, groups=width, bias=False), nn.BatchNorm2d(width)]


class _InvertedBottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, first: int, middle: int, expansion: int) -> None:
        super().__init__()
        wide, self.is_residual = inputs * expansion, inputs == outputs
        self.dw_start = nn.Sequential(*depthwise(inputs, first, 1) if first else ())
        self.pw_exp = conv(inputs, wide, 1)
        stride = 1 if self.is_residual else 2
        self.dw_mid = nn.Sequential(*(*depthwise(wide, middle, stride), nn.ReLU(inplace=True)) if middle else ())
        self.pw_proj = conv(wide, outputs, 1)[:2]

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.is_residual else y


def _stage(inputs: int, outputs: int, blocks: tuple[tuple[int, int, int], ...]) -> nn.Sequential:
    return nn.Sequential(*(_InvertedBottleneck(outputs if i else inputs, outputs, *b) for i, b in enumerate(blocks)))


class MobileNet(Pretrained):
    """Its first `kept` parts stay ImageNet's: the stem, then each stage."""

    widths = 64, 96, 128

    def __init__(self, kept: int) -> None:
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
        self.keep(*[self.stem, *self.blocks][:kept])

    def features(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """sRGB (N, 3, H, W) from 0 to 1, to features at an 8th, a 16th and a 32nd of that size."""
        fine = self.blocks[1](self.blocks[0](self.stem(self.standardized(pictures))))
        middle = self.blocks[2](fine)
        return fine, middle, self.blocks[3](middle)

    def load_imagenet(self) -> None:
        weights = {}
        for key, value in imagenet_weights(IMAGENET_WEIGHTS).items():
            key = "stem." + key.replace("conv_stem", "conv") if key.startswith(("conv_stem", "bn1")) else key
            weights[key.replace(".conv.", ".0.").replace(".bn1.", ".1.").replace(".bn.", ".1.")] = value
        own = self.state_dict()
        self.load_state_dict(own | {key: weights[key] for key in own if key.startswith(("stem", "blocks"))})
