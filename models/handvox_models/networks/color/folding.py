"""The point cloud decoder (section 3.2): FoldingNet (Yang et al., 2018), with the paper's three templates."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.cloud import PART_NAMES, part_counts
from handvox.hand.layout import Layout
from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.skinning import skin

Template = Literal["grid", "hand", "parts"]
_TEMPLATE_M, _TO_CROP, _NUDGE, _BLUR_M = 0.05, 0.3, 0.03, 0.008
_ALONG_A_BONE = 4


class _Fold(nn.Module):
    """The code is the same at every point, so it is projected once and added, not concatenated."""

    def __init__(self, code: int, inputs: int, width: int) -> None:
        super().__init__()
        self.from_code, self.from_points = nn.Linear(code, width, bias=False), nn.Linear(inputs, width)
        self.then = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3))

    def forward(self, code: Tensor, points: Tensor) -> Tensor:
        folded: Tensor = self.then(self.from_points(points) + self.from_code(code)[:, None])
        return folded


class _Folding(nn.Module):
    def __init__(self, code: int, width: int) -> None:
        super().__init__()
        self.first, self.second = _Fold(code, 3, width), _Fold(code, 3, width)

    def forward(self, code: Tensor, points: Tensor) -> Tensor:
        return torch.as_tensor(self.second(code, self.first(code, points)))


class _Anchor(nn.Module):
    """Carries points of the hand at rest to the estimated joints, each with the bones that are near it."""

    parents: Tensor
    marks: Tensor
    from_rest: Tensor

    def __init__(self, layout: Layout, per_metre: float) -> None:
        super().__init__()
        self._per_metre, rest = per_metre, torch.tensor(layout.joints_m, dtype=torch.float32)[None]
        self.register_buffer("parents", torch.tensor(layout.joint_parents[1:]), persistent=False)
        shares = torch.linspace(0.15, 0.85, _ALONG_A_BONE).view(-1, 1, 1)
        self.register_buffer(
            "marks", torch.lerp(rest[:, self.parents], rest[:, 1:], shares).flatten(0, 1), persistent=False
        )
        last_row = torch.tensor([0.0, 0, 0, 1]).expand(1, len(self.parents), 1, 4)
        self.register_buffer("from_rest", torch.cat([self._frames(rest, 1), last_row], 2).inverse(), persistent=False)

    def _frames(self, joints: Tensor, girth: float) -> Tensor:
        """(N, bones, 3, 4): across the knuckles, along each bone, out of it, and its start."""
        starts = joints.index_select(1, self.parents)
        along = joints[:, 1:] - starts
        hint = joints[:, 5:6] - joints[:, 17:18]
        out = functional.normalize(torch.linalg.cross(hint.expand_as(along), along), dim=-1)
        across = functional.normalize(torch.linalg.cross(along, out), dim=-1)
        return torch.stack([across * girth, along, out * girth, starts], -1)

    def forward(self, joints: Tensor, points_m: Tensor) -> Tensor:
        nearness = (points_m @ self.marks.T - self.marks.square().sum(1) / 2) / _BLUR_M**2
        weights = torch.unflatten(nearness.softmax(-1), 2, (_ALONG_A_BONE, -1)).sum(2)
        return skin(points_m, weights, self._frames(joints, self._per_metre) @ self.from_rest)


class CloudDecoder(nn.Module):
    """If `anchored`, the template is first carried to the joints, and the folding corrects it."""

    centre_m: Tensor

    def __init__(self, pipeline: PipelineConfig, code: int, width: int, template: Template, anchored: bool) -> None:
        super().__init__()
        self.layout, self.template = pipeline.layout, template
        self.anchor = _Anchor(self.layout, 2 / pipeline.pose.aligned_size_m) if anchored else None
        inputs = code + self.layout.joints_m.size * anchored
        self.foldings = nn.ModuleList(_Folding(inputs, width) for _ in PART_NAMES[: None if template == "parts" else 1])
        self.register_buffer(
            "centre_m", torch.tensor(self.layout.joints_m.mean(0), dtype=torch.float32), persistent=False
        )

    def forward(self, code: Tensor, joints: Tensor, points_m: Tensor) -> Tensor:
        """Points of the hand at rest (N, P, 3), in order of part as `part_counts` shares them, to crop coordinates."""
        count, start = points_m.shape[1], (points_m - self.centre_m) / _TEMPLATE_M
        if self.template == "grid":
            steps = torch.linspace(-1, 1, math.isqrt(count - 1) + 1, device=code.device)
            start = functional.pad(torch.cartesian_prod(steps, steps)[:count], (0, 1)).expand_as(start)
        code = torch.cat([code, joints.flatten(1) * 3], 1) if self.anchor else code
        pieces = start.split(part_counts(self.layout, count).tolist() if self.template == "parts" else count, 1)
        folded = torch.cat([fold(code, piece) for fold, piece in zip(self.foldings, pieces, strict=True)], 1).float()
        if self.anchor is None:
            return folded * _TO_CROP
        with torch.autocast(code.device.type, enabled=False):
            anchored: Tensor = self.anchor(joints, points_m)
        return anchored + folded * _NUDGE
