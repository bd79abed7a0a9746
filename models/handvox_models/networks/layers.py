"""Blocks that the networks share."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

ShapeInputs = Literal["both", "heatmaps", "voxels"]  # what the shape networks see: Table 2


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulating it is slower than float32."""
    on_gpu = device.type == "cuda"
    return bool(
        torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
    )


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def channels_last(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a network to a device, with its 2D or 3D convolutions in the layout that runs fastest."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    for weight in network.to(device).parameters():
        if weight.ndim in formats:
            weight.data = weight.data.to(memory_format=formats[weight.ndim])
    return network


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)[:2]
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(x)) + x)


def down(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    """Halve the resolution, then apply residual blocks."""
    return nn.Sequential(conv(inputs, outputs, stride=2), *(Residual(outputs) for _ in range(blocks)))


class Up(nn.Module):
    """Double the resolution, add the encoder's features of that size, and apply `then`."""

    def __init__(self, inputs: int, outputs: int, then: nn.Module) -> None:
        super().__init__()
        self.narrow, self.then = conv(inputs, outputs, 1)[:2], then

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        larger = functional.interpolate(self.narrow(x), scale_factor=2.0)
        merged: Tensor = self.then(larger[..., : skip.shape[2], : skip.shape[3]] + skip)
        return merged


def cell_centres(cells: int, device: torch.device | None = None) -> Tensor:
    """The cube coordinate of each cell's centre along one axis."""
    return (torch.arange(cells, device=device) + 0.5) * (2 / cells) - 1


class Relief(nn.Module):
    """Of (N, 1, H, W): the slope along x, the slope along y, and the height over the 5 x 5 neighbourhood.

    By banded matrices, since runtimes are slow at a convolution of one channel.
    """

    slope_x: Tensor
    slope_y: Tensor
    mean_x: Tensor
    mean_y: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        for axis, size, sign in (("x", width, 1), ("y", height, -1)):
            apart = torch.arange(size)[:, None] - torch.arange(size)
            self.register_buffer(f"slope_{axis}", (apart.abs() == 1) * apart * (sign / 2), persistent=False)
            self.register_buffer(f"mean_{axis}", (apart.abs() <= 2) / 5, persistent=False)

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return z @ self.slope_x, self.slope_y @ z, z - self.mean_y @ z @ self.mean_x
