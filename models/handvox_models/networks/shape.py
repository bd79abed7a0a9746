"""The `depth` model's V2V-ShapeNet and V2S-Net: two heads on one encoder of heatmaps and TSDF."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.skeleton import BONE_COUNT
from handvox.hand.template import template
from handvox.pipeline.config import PipelineConfig
from handvox.voxels.occupancy import SHAPE_GRID
from handvox.voxels.tsdf import GRID
from handvox_models.networks.columns import COLUMN_FEATURES, ColumnFeatures
from handvox_models.networks.layers import ShapeInputs, Up, cell_centres, conv, down

CONTEXT_CHANNELS = 12
_CELLS = SHAPE_GRID // 2
SPANS = 2  # stretches of hand that one column can hold


class ShapeOutput(NamedTuple):
    surface: Tensor  # (N, V, 3) cube coordinates
    spans: Tensor  # (N, 3 x spans, 64, 64): the occupancy, as the coefficients of each span's logit, a quadratic in z
    context: Tensor  # (N, 12, 32, 32): features for the registration to sample
    front_z: Tensor  # (N, 1, 88, 88)


def occupancy_logits(spans: Tensor, z: Tensor) -> Tensor:
    """Equation 2, before the sigmoid, from columns of `spans` (N, 6, ...) at depths `z` that broadcast with them."""
    constant, linear, square = spans.chunk(3, 1)
    return (constant + z * (linear + z * square)).amax(1)


def occupancy_grid(spans: Tensor, z: Tensor) -> Tensor:
    """The logits of whole layers at depths `z`: (N, z, y, x)."""
    return occupancy_logits(spans[:, :, None], z.view(-1, 1, 1))


def _shuffled(head: nn.Conv2d, x: Tensor) -> Tensor:
    """`pixel_shuffle(head(x), 2)` as a transposed convolution, which ONNX Runtime runs three times as fast."""
    weight, bias = head.weight.view(-1, 2, 2, head.in_channels), head.get_parameter("bias").view(-1, 2, 2)
    return functional.conv_transpose2d(x, weight.permute(3, 0, 1, 2), stride=2).float() + bias.repeat(1, _CELLS, _CELLS)


class ShapeNet(nn.Module):
    """With a fitted hand model, the surface is that hand and a move of each bone. Without, it is regressed directly."""

    cells: Tensor
    nearest: Tensor
    weights: Tensor

    def __init__(self, pipeline: PipelineConfig, widths: list[int], inputs: ShapeInputs = "both") -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.inputs = inputs
        moved = BONE_COUNT if pipeline.fit.enabled else len(pipeline.layout.vertices_m)
        self.features, self.stem = ColumnFeatures(), conv(COLUMN_FEATURES, fine // 2, 4, 2)
        self.join = conv(fine // 2 + 2 * len(pipeline.layout.joint_names), fine, 1)
        self.middle, self.coarse = down(fine, middle, 0), down(middle, coarse, 1)
        self.up_middle = Up(coarse, middle, conv(middle, middle))
        self.up_fine = Up(middle, fine, conv(fine, fine))
        self.span_head = nn.Conv2d(fine, 4 * 3 * SPANS, 1)
        self.context_head = nn.Conv2d(fine, CONTEXT_CHANNELS, 1)
        self.surface_head = nn.Sequential(
            conv(coarse, 32, stride=2), nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, moved * 3)
        )
        rest = template()
        self.register_buffer("cells", cell_centres(_CELLS), persistent=False)
        nearest = ((cell_centres(SHAPE_GRID) + 1) * GRID / 2).long()
        self.register_buffer("nearest", (nearest[:, None] * GRID + nearest).flatten(), persistent=False)
        self.register_buffer("weights", torch.tensor(rest.weights[: rest.hand_vertex_count]), persistent=False)

    def forward(self, columns: Tensor, joints: Tensor, posed: Tensor | None = None) -> ShapeOutput:
        """`joints` (N, J, 3) and the template `posed` on them (N, V, 3) are in cube coordinates."""
        features = self.features(columns * 0 if self.inputs == "heatmaps" else columns)
        picked = features.flatten(2).gather(2, self.nearest.expand(*features.shape[:2], -1))
        seen_z, others = torch.unflatten(picked, 2, (SHAPE_GRID, SHAPE_GRID)).split([1, COLUMN_FEATURES - 1], 1)
        resampled = torch.cat([seen_z, others], 1)
        bumps = torch.exp((joints[..., :2, None] - self.cells).square() * -60)
        heatmaps = bumps[:, :, 1, :, None] * bumps[:, :, 0, None, :]
        heatmaps = heatmaps * 0 if self.inputs == "voxels" else heatmaps
        stacked = torch.cat([self.stem(resampled), heatmaps, heatmaps * (joints[..., 2, None, None] * 2)], 1)
        fine = self.join(stacked.contiguous(memory_format=torch.channels_last) if self.training else stacked)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        fine = self.up_fine(self.up_middle(coarse, middle), fine)
        moves = torch.unflatten(self.surface_head(coarse).float(), 1, (-1, 3))
        raw = _shuffled(self.span_head, fine).chunk(3, 1)

        # A span is the quadratic: peak - sharpness x (z - middle)^2. The first starts at the seen surface.
        seen_z = seen_z.clamp(-0.8, 0.8)
        middle_z = raw[0] * 0.15 + torch.cat([seen_z + 0.08, 0 * seen_z], 1)
        peak, sharpness = raw[1] * 3 - 3, torch.exp(raw[2].clamp(-3, 3) + 5)
        spans = torch.cat([peak - sharpness * middle_z * middle_z, 2 * sharpness * middle_z, -sharpness], 1)
        with torch.autocast(columns.device.type, enabled=False):
            surface = moves * 0.3 if posed is None else posed + ((moves * 0.02).mT @ self.weights.T).mT
        return ShapeOutput(surface, spans, self.context_head(fine).float(), features[:, :1])
