"""V2V-PoseNet (Moon, Chang and Lee, 2018): HandVoxNet++'s pose network, and the baseline for speed."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class SameSizeConv3d(nn.Conv3d):
    """A GPU's matrix units want eight channels. So there, a lone channel's neighbours along x become its channels."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2)

    def forward(self, input: Tensor) -> Tensor:
        return self.unfolded(input) if input.is_cuda and self.in_channels == 1 else super().forward(input)

    def unfolded(self, x: Tensor) -> Tensor:
        side = self.kernel_size[0]
        half, blank = side // 2, -side % 8
        rows = functional.pad(x[:, 0], (half, half + blank)).unfold(3, side + blank, 1).contiguous().movedim(4, 1)
        filters = functional.pad(self.weight, (0, blank)).transpose(1, 4)
        return functional.conv3d(rows, filters, self.bias, padding=(half, half, 0))


def _conv(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(SameSizeConv3d(inputs, outputs, kernel), nn.BatchNorm3d(outputs))


def basic(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return _conv(inputs, outputs, kernel).append(nn.ReLU(inplace=True))


def up(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose3d(inputs, outputs, 2, 2), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class Residual3d(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(basic(inputs, outputs, 3), _conv(outputs, outputs, 3))
        self.skip = nn.Identity() if inputs == outputs else _conv(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.branch(x) + self.skip(x))


class V2VPoseNet(nn.Module):
    """A TSDF (N, channels, 88, 88, 88) to heatmaps (N, joints, 44, 44, 44). The published `width` is 32."""

    def __init__(self, joints: int = 21, width: int = 32, channels: int = 1) -> None:
        super().__init__()
        a, b, c = width, 2 * width, 4 * width
        self.front = nn.Sequential(
            basic(channels, a // 2, 7), nn.MaxPool3d(2), Residual3d(a // 2, a), Residual3d(a, a), Residual3d(a, a)
        )
        self.skip_a, self.skip_b = Residual3d(a, a), Residual3d(b, b)
        self.middle = nn.Sequential(nn.MaxPool3d(2), Residual3d(a, b))
        self.bottom = nn.Sequential(nn.MaxPool3d(2), Residual3d(b, c), Residual3d(c, c), Residual3d(c, c))
        self.up_b, self.up_a = up(c, b), nn.Sequential(Residual3d(b, b), up(b, a))
        self.back = nn.Sequential(Residual3d(a, a), basic(a, a, 1), basic(a, a, 1), nn.Conv3d(a, joints, 1))

    def heatmaps_and_bottom(self, tsdf: Tensor) -> tuple[Tensor, Tensor]:
        a = self.front(tsdf)
        b = self.middle(a)
        bottom = self.bottom(b)
        return self.back(self.up_a(self.up_b(bottom) + self.skip_b(b)) + self.skip_a(a)), bottom

    def forward(self, tsdf: Tensor) -> Tensor:
        return self.heatmaps_and_bottom(tsdf)[0]
