"""Figure 1: the encoder, its 512-wide code, the pose decoder and the point cloud decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.color.encoder import BLOCK_WIDTHS, Encoder
from handvox_models.networks.color.folding import CloudDecoder, Template
from handvox_models.networks.layers import Up, conv
from handvox_models.networks.pose import PoseOutput, cell_grid, hand_head, hand_outputs, voted_pose

CODE = 512
_HIDDEN, _HANDEDNESS_GAIN = 128, 2.5


def _with_handedness(pose: PoseOutput) -> PoseOutput:
    """The side is where the thumb is, flipped if the back is shown. That is slow to learn, and quick to work out."""
    joints = pose.joints.detach()
    if_right = functional.normalize(
        torch.linalg.cross(joints[:, 5] - joints[:, 17], joints[:, 9] - joints[:, 0]), dim=-1
    )
    agreement = (if_right * pose.palm[:, 1]).sum(-1, keepdim=True)
    return pose._replace(logits=pose.logits + functional.pad(agreement * _HANDEDNESS_GAIN, (1, 0)))


class ColorNet(nn.Module):
    """Without `heatmaps` it is the paper's plain form. With them, cells at an 8th of the crop vote for each joint."""

    cells: Tensor

    def __init__(
        self,
        pipeline: PipelineConfig,
        heatmaps: bool,
        template: Template,
        width: int,
        inner_widths: Sequence[int] = BLOCK_WIDTHS,
    ) -> None:
        super().__init__()
        assert pipeline.pose.crop_px
        self.heatmaps, self.joint_count = heatmaps, len(pipeline.layout.joint_names)
        self.encoder, self.to_code = (
            Encoder(heatmaps, inner_widths),
            nn.Sequential(nn.Linear(512 + 1, CODE), nn.LayerNorm(CODE)),
        )
        self.hand_head = hand_head(CODE, 2 * _HIDDEN, extra=0 if heatmaps else self.joint_count)
        self.cloud_decoder = CloudDecoder(pipeline, CODE, width, template, anchored=heatmaps)
        if heatmaps:
            self.spread, self.up_middle = nn.Linear(CODE, 128), Up(512, 256, conv(256, 128, 1))
            self.mix, self.up_fine = conv(128, 128), Up(128, 128, conv(128, 128))
            self.cell_head = nn.Conv2d(128, 5 * self.joint_count, 1)
        else:
            layers = nn.Linear(CODE, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
            self.pose_decoder = nn.Sequential(*layers, nn.Linear(_HIDDEN, 3 * self.joint_count))
        self.register_buffer("cells", cell_grid(pipeline.pose.crop_px // 8), persistent=False)

    def load_imagenet(self) -> None:
        self.encoder.load_imagenet()

    def forward(self, pictures: Tensor, aligned: Tensor) -> tuple[PoseOutput, Tensor]:
        """The pose in crop coordinates, and the code."""
        fine, middle, coarse = self.encoder(pictures)
        code = self.to_code(torch.cat([coarse.mean((2, 3)), aligned[:, None]], 1))
        hand = self.hand_head(code).float()
        if self.heatmaps:
            middle = self.mix(self.up_middle(coarse, middle) + self.spread(code)[..., None, None])
            pose = voted_pose(self.cell_head, self.up_fine(middle, fine), self.cells, hand)
            return _with_handedness(pose), code.float()
        joints, none = torch.unflatten(self.pose_decoder(code).float(), 1, (-1, 3)), hand[:, :0]
        log_errors, rest = hand[:, : self.joint_count] - 2.5, hand[:, self.joint_count :]
        return PoseOutput(joints, log_errors, *hand_outputs(rest), none, none), code.float()
