"""V2V-PoseNet (Moon, Chang and Lee, 2018): HandVoxNet++'s pose network, and the baseline for speed."""

import torch
from torch import Tensor, nn


def _conv(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv3d(inputs, outputs, kernel, padding=kernel // 2), nn.BatchNorm3d(outputs))


def _basic(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return _conv(inputs, outputs, kernel).append(nn.ReLU(inplace=True))


def _up(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose3d(inputs, outputs, 2, 2), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_basic(inputs, outputs, 3), _conv(outputs, outputs, 3))
        self.skip = nn.Identity() if inputs == outputs else _conv(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.branch(x) + self.skip(x))


class V2VPoseNet(nn.Module):
    """A TSDF (N, 1, 88, 88, 88) to heatmaps (N, joints, 44, 44, 44)."""

    def __init__(self, joints: int = 21) -> None:
        super().__init__()
        self.front = nn.Sequential(
            _basic(1, 16, 7), nn.MaxPool3d(2), _Residual(16, 32), _Residual(32, 32), _Residual(32, 32)
        )
        self.skip_a, self.skip_b = _Residual(32, 32), _Residual(64, 64)
        self.middle = nn.Sequential(nn.MaxPool3d(2), _Residual(32, 64))
        self.bottom = nn.Sequential(
            nn.MaxPool3d(2), _Residual(64, 128), _Residual(128, 128), _Residual(128, 128), _up(128, 64)
        )
        self.rise = nn.Sequential(_Residual(64, 64), _up(64, 32))
        self.back = nn.Sequential(_Residual(32, 32), _basic(32, 32, 1), _basic(32, 32, 1), nn.Conv3d(32, joints, 1))

    def forward(self, tsdf: Tensor) -> Tensor:
        a = self.front(tsdf)
        b = self.middle(a)
        heatmaps: Tensor = self.back(self.rise(self.bottom(b) + self.skip_b(b)) + self.skip_a(a))
        return heatmaps
