"""V2V-ShapeNet (section 4.2): the voxelized shape."""

from torch import Tensor, nn

from handvox.pipeline.config import PipelineConfig
from handvox.voxels.occupancy import SHAPE_GRID
from handvox_models.networks.layers import ShapeInputs
from handvox_models.networks.paper.pose import ShapeInput
from handvox_models.networks.paper.v2v_pose_net import Residual3d, basic, up


class V2VShapeNet(nn.Module):
    """Equation 2, before the sigmoid: (N, 64, 64, 64). It resamples to 32 cells first, so that doubling gives 64."""

    def __init__(self, pipeline: PipelineConfig, width: int, inputs: ShapeInputs = "both") -> None:
        super().__init__()
        self.input = ShapeInput(pipeline, inputs)
        resample = nn.Upsample(size=(SHAPE_GRID // 2,) * 3, mode="trilinear")
        self.front = nn.Sequential(basic(self.input.channels, width, 3), resample, Residual3d(width, width))
        self.middle = nn.Sequential(
            nn.MaxPool3d(2), Residual3d(width, 2 * width), Residual3d(2 * width, 2 * width), up(2 * width, width)
        )
        self.back = nn.Sequential(
            Residual3d(width, width), up(width, width // 2), nn.Conv3d(width // 2, 1, 3, padding=1)
        )
        nn.init.constant_(self.back[-1].get_parameter("bias"), -3.5)  # a hand fills about 3% of its cube

    def forward(self, tsdf: Tensor, heatmaps: Tensor) -> Tensor:
        fine = self.front(self.input(tsdf, heatmaps))
        logits: Tensor = self.back(fine + self.middle(fine))
        return logits[:, 0].float()
