"""V2S-Net (section 4.2): the surface, regressed directly."""

import torch
from torch import Tensor, nn

from handvox.hand.layout import Layout
from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.layers import ShapeInputs
from handvox_models.networks.paper.pose import ShapeInput, soft_argmax
from handvox_models.networks.paper.v2v_pose_net import Residual3d, basic

_CODE, _BLUR_M = 160, 0.012


class _FromJoints(nn.Module):
    """Each vertex as a learned mean of the joints, at first of those near it; and the joints' part of the code."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        apart_m = torch.cdist(torch.tensor(layout.vertices_m).float(), torch.tensor(layout.joints_m).float())
        self.shares = nn.Parameter((apart_m / _BLUR_M).square().mul(-0.5).softmax(1).flatten())
        self.to_code = nn.Sequential(nn.Linear(layout.joints_m.size, 256), nn.LeakyReLU(), nn.Linear(256, _CODE))

    def forward(self, joints: Tensor) -> tuple[Tensor, Tensor]:
        means = (self.shares.view(-1, joints.shape[1], 1) * joints[:, None]).sum(2)  # autocast would round a matmul
        return means, self.to_code(joints.flatten(1) * 3)


class V2SNet(nn.Module):
    """Vertices (N, K, 3) in cube coordinates. If `anchored`, they start from the heatmaps' joints."""

    def __init__(
        self, pipeline: PipelineConfig, width: int, inputs: ShapeInputs = "both", anchored: bool = False
    ) -> None:
        super().__init__()
        self.from_joints = _FromJoints(pipeline.layout) if anchored and inputs != "voxels" else None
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
        code = self.decode[0](self.encode(self.input(tsdf, heatmaps)))
        return self.vertices(code, soft_argmax(heatmaps) if self.from_joints else None)

    def vertices(self, code: Tensor, joints: Tensor | None) -> Tensor:
        start, of_joints = self.from_joints(joints) if self.from_joints else (0, 0)
        moves = torch.unflatten(self.decode[1:](code + of_joints).float(), 1, (-1, 3))
        vertices: Tensor = start + moves * (0.05 if self.from_joints else 0.2)
        return vertices
