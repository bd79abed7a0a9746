"""The fixed first layer of the `depth` model's pose and shape networks."""

import torch
from torch import Tensor, nn

from handvox.voxels.tsdf import GRID
from handvox_models.networks.layers import relief

COLUMN_FEATURES = 7


class ColumnFeatures(nn.Module):
    """The TSDF's column sums (N, 4, y, x) to features (N, 7, y, x), of which the first is the front surface's z."""

    def forward(self, columns: Tensor) -> Tensor:
        with torch.autocast(columns.device.type, enabled=False):
            moment, mass, thickness, nearest = columns.chunk(4, 1)
            front_z = (moment + 0.1) / (mass + 0.1)
            shape = (each.clamp(-1, 1) for each in relief(front_z * (GRID / 4)))
            folded = 1 - 4 * front_z.abs().clamp(max=0.5)
            return torch.cat([front_z, nearest, (thickness * 0.25).clamp(max=1.5), folded, *shape], 1)
