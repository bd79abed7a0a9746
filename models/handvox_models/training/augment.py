"""Augmentation: HandVoxNet++'s in 3D (section 4.4), and new light for pictures."""

import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from handvox.voxels.cube import Cube
from handvox.voxels.tsdf import GRID

MOST_DEGREES, SCALES, MOST_VOXELS = (40, 40, 120), (0.8, 1.2), 8
_DIM_SHARE, _GREY_SHARE = 0.12, 0.04


def augmented(rng: Generator, cube: Cube) -> Cube:
    """Equation 9, then a scale and a shift. The cube moves the other way, so nothing is resampled."""
    turn = Rotation.from_euler("XYZ", rng.uniform(-1, 1, 3) * MOST_DEGREES, degrees=True).as_matrix()
    axes, size_m = cube.axes @ turn.T, cube.size_m / rng.uniform(*SCALES)
    return Cube(cube.centre_m - axes @ rng.uniform(-MOST_VOXELS, MOST_VOXELS, 3) * size_m / GRID, axes, size_m)


def relit(pixels: Tensor) -> Tensor:
    """Bytes (N, H, W, 3) to (N, 3, H, W) from 0 to 1, with another exposure, white balance, saturation, tone and noise.

    A loss calls it, so that a sample differs each time that it is replayed.
    """
    pictures = pixels.permute(0, 3, 1, 2) / 255
    spread = torch.randn(7, len(pictures), 1, 1, 1, device=pictures.device)
    gain = torch.exp(0.35 * spread[0] + 0.07 * torch.cat([*spread[1:4]], 1))
    gain = gain * torch.where(torch.rand_like(spread[0]) < _DIM_SHARE, 0.4, 1)
    grey = pictures.mean(1, keepdim=True)
    saturation = (1 + 0.3 * spread[4]) * (torch.rand_like(spread[0]) > _GREY_SHARE)
    toned = (torch.lerp(grey, pictures, saturation) * gain).clamp(0, 1) ** torch.exp(0.25 * spread[5])
    noise = torch.randn(pixels.shape, device=pixels.device).permute(0, 3, 1, 2)
    return toned + noise * (0.008 * spread[6]) * (grey > 0)
