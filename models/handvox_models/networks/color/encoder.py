"""The RGB encoder (section 3.1): ResNet-18 (He et al., 2016), under the names of its ImageNet weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox_models.networks.color.imagenet import Pretrained, Standardized, imagenet_weights

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"
BLOCK_WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)


class Block(nn.Module):
    def __init__(self, inputs: int, inner: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, inner, 3, stride, 1, bias=False), nn.BatchNorm2d(inner)
        self.conv2, self.bn2 = nn.Conv2d(inner, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        narrow = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*narrow * (stride > 1))

    def inner(self, x: Tensor) -> Tensor:
        return torch.relu_(self.bn1(self.conv1(x)))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.bn2(self.conv2(self.inner(x))) + self.downsample(x))


class Encoder(Pretrained):
    """With `keeps_stem`, the first five layers are not trained. A pruned one has fewer channels inside its blocks."""

    def __init__(self, keeps_stem: bool, inner_widths: Sequence[int]) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.blocks = [*map(Block, (64, *BLOCK_WIDTHS), inner_widths, BLOCK_WIDTHS)]
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(*self.blocks[first : first + 2]) for first in (0, 2, 4, 6)
        )
        self.standardized = Standardized()
        self.keep(*(self.conv1, self.bn1, self.layer1) if keeps_stem else ())

    def stem(self, pictures: Tensor) -> Tensor:
        return functional.max_pool2d(torch.relu_(self.bn1(self.conv1(self.standardized(pictures)))), 3, 2, 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """sRGB (N, 3, H, W) from 0 to 1, to features at an 8th, a 16th and a 32nd of that size."""
        fine = self.layer2(self.layer1(self.stem(pictures)))
        middle = self.layer3(fine)
        return fine, middle, self.layer4(middle)

    def load_imagenet(self) -> None:
        weights = imagenet_weights(IMAGENET_WEIGHTS)
        self.load_state_dict({key: value for key, value in weights.items() if not key.startswith("fc.")})
