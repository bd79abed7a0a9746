"""The RGB encoder (section 3.1): ResNet-18 (He et al., 2016), under the names of its ImageNet weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox_models.networks.color.imagenet import Pretrained, Standardized, imagenet_weights

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        narrow = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*narrow * (stride > 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.bn2(self.conv2(torch.relu_(self.bn1(self.conv1(x))))) + self.downsample(x))


class Encoder(Pretrained):
    """With `keeps_stem`, the first five layers stay ImageNet's."""

    def __init__(self, keeps_stem: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.standardized = Standardized()
        self.keep(*(self.conv1, self.bn1, self.layer1) if keeps_stem else ())

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """sRGB (N, 3, H, W) from 0 to 1, to features at an 8th, a 16th and a 32nd of that size."""
        x = self.conv1(self.standardized(pictures))
        fine = self.layer2(self.layer1(functional.max_pool2d(torch.relu_(self.bn1(x)), 3, 2, 1)))
        middle = self.layer3(fine)
        return fine, middle, self.layer4(middle)

    def load_imagenet(self) -> None:
        weights = imagenet_weights(IMAGENET_WEIGHTS)
        self.load_state_dict({key: value for key, value in weights.items() if not key.startswith("fc.")})
