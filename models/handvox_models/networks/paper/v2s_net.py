"""V2S-Net (section 4.2): the surface, regressed directly."""

import torch
from torch import Tensor, nn

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.layers import ShapeInputs
from handvox_models.networks.paper.pose import ShapeInput
from handvox_models.networks.paper.v2v_pose_net import Residual3d, basic

_CODE = 160


class V2SNet(nn.Module):
    """Vertices (N, K, 3) in cube coordinates."""

    def __init__(self, pipeline: PipelineConfig, width: int, inputs: ShapeInputs = "both") -> None:
        super().__init__()
        self.input = ShapeInput(pipeline, inputs)
        self.encode = nn.Sequential(
            basic(self.input.channels, width, 3),
            nn.MaxPool3d(2),
            Residual3d(width, width),
            nn.MaxPool3d(2),
            Residual3d(width, 2 * width),
            nn.MaxPool3d(2, ceil_mode=True),
            basic(2 * width, 8, 1),
            nn.Flatten(),
        )
        self.decode = nn.Sequential(
            nn.Linear(8 * 6**3, _CODE), nn.LeakyReLU(), nn.Linear(_CODE, pipeline.layout.vertices_m.size)
        )

    def forward(self, tsdf: Tensor, heatmaps: Tensor) -> Tensor:
        vertices: Tensor = self.decode(self.encode(self.input(tsdf, heatmaps)))
        return torch.unflatten(vertices.float(), 1, (-1, 3)) * 0.2
