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


def _sums_of_five(padded: Tensor, axis: int) -> Tensor:
    size = padded.shape[axis] - 4
    pairs = padded.narrow(axis, 0, size + 2) + padded.narrow(axis, 1, size + 2)
    return pairs.narrow(axis, 0, size) + pairs.narrow(axis, 2, size) + padded.narrow(axis, 4, size)


def relief(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of (N, 1, H, W): the slope along x, the slope along y, and the height over the 5 x 5 neighbourhood.

    By shifted copies, since runtimes are slow at a convolution of one channel.
    """
    padded = functional.pad(z, (2, 2, 2, 2))
    slope_x = padded[..., 2:-2, 3:-1] - padded[..., 2:-2, 1:-3]
    slope_y = padded[..., 3:-1, 2:-2] - padded[..., 1:-3, 2:-2]
    return slope_x * 0.5, slope_y * 0.5, z - _sums_of_five(_sums_of_five(padded, 2), 3) * 0.04
