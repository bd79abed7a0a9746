"""V2S-Net (section 4.2): the surface, regressed directly."""

from torch import Tensor, nn

from handvox.hand.skeleton import JOINT_COUNT
from handvox.hand.template import template
from handvox_models.networks.paper.pose import shape_input
from handvox_models.networks.paper.v2v_pose_net import Residual3d, basic

_CODE = 160


class V2SNet(nn.Module):
    """Vertices (N, K, 3) in cube coordinates."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            basic(JOINT_COUNT + 1, width, 3),
            nn.MaxPool3d(2),
            Residual3d(width, width),
            nn.MaxPool3d(2),
            Residual3d(width, 2 * width),
            nn.MaxPool3d(2, ceil_mode=True),
            basic(2 * width, 8, 1),
            nn.Flatten(),
        )
        self.decode = nn.Sequential(
            nn.Linear(8 * 6**3, _CODE), nn.LeakyReLU(), nn.Linear(_CODE, template().hand_vertex_count * 3)
        )

    def forward(self, tsdf: Tensor, heatmaps: Tensor) -> Tensor:
        vertices: Tensor = self.decode(self.encode(shape_input(tsdf, heatmaps)))
        return vertices.float().view(-1, template().hand_vertex_count, 3) * 0.2
