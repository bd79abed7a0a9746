"""The fixed first layer of the `depth` model's pose and shape networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.voxels.tsdf import GRID
from handvox_models.networks.layers import relief_filters

COLUMN_FEATURES = 7


class ColumnFeatures(nn.Module):
    """The TSDF's column sums (N, 4, y, x) to features (N, 7, y, x), of which the first is the front surface's z."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", relief_filters() * GRID / 4, persistent=False)

    def forward(self, columns: Tensor) -> Tensor:
        with torch.autocast(columns.device.type, enabled=False):
            moment, mass, thickness, nearest = columns.chunk(4, 1)
            front_z = (moment + 0.1) / (mass + 0.1)
            relief = functional.conv2d(front_z, self.filters, padding=2).clamp(-1, 1)
            folded = 1 - 4 * front_z.abs().clamp(max=0.5)
            return torch.cat([front_z, nearest, (thickness * 0.25).clamp(max=1.5), folded, relief], 1)
