"""GCN-MeshReg (section 4.3.1): the voxel feature extractor, the graph network, and its refinement."""

import numpy as np
import torch
from torch import Tensor, nn

from handvox.hand.layout import Layout
from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.paper.v2v_pose_net import SameSizeConv3d

FEATURES = 2187


def voxel_feature_extractor() -> nn.Sequential:
    """Table 1."""
    layers = nn.Sequential()
    for inputs, outputs, kernel in ((1, 16, 7), (16, 8, 5), (8, 4, 3)):
        layers.extend([SameSizeConv3d(inputs, outputs, kernel), nn.LeakyReLU(0.01), nn.MaxPool3d(2)])
    return layers.extend([nn.ConvTranspose3d(4, 3, 4, padding=1), nn.Flatten()])


def _one_rings(layout: Layout) -> tuple[Tensor, Tensor]:
    """The row-normalized adjacency with self loops, as each vertex's neighbours (rings, K) and their weights."""
    rings = [{vertex} for vertex in range(len(layout.vertices_m))]
    for face in layout.faces.tolist():
        for vertex in face:
            rings[vertex].update(face)
    neighbours = np.zeros((max(map(len, rings)), len(rings)), np.int64)
    weights = np.zeros(neighbours.shape, np.float32)
    for vertex, ring in enumerate(rings):
        neighbours[: len(ring), vertex], weights[: len(ring), vertex] = sorted(ring), 1 / len(ring)
    return torch.from_numpy(neighbours), torch.from_numpy(weights)


def _layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(inputs // 8, inputs), nn.ReLU(), nn.Conv1d(inputs, outputs, 1))


class _Block(nn.Module):
    """On features (N, C, K). Its middle layer is equation 6."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.narrow, self.convolve, self.widen = _layer(inputs, half), _layer(half, half), _layer(half, outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
        own = self.convolve(self.narrow(x))
        around = torch.unflatten(own.index_select(2, neighbours.flatten()), 2, neighbours.shape)
        out: Tensor = self.widen((around * weights.to(own.dtype)).sum(2)) + self.skip(x)
        return out


class _GraphNetwork(nn.Module):
    """G_cnn. The features are the same at every vertex, so they are projected once and added, not concatenated."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.from_vertices, self.from_features = nn.Conv1d(3, width, 1), nn.Linear(FEATURES, width, bias=False)
        self.blocks = nn.ModuleList([*(_Block(width, width) for _ in range(blocks)), _Block(width, 64), _Block(64, 32)])
        self.move = _layer(32, 3)

    def forward(self, vertices: Tensor, features: Tensor, *rings: Tensor) -> Tensor:
        x = self.from_vertices(vertices.transpose(1, 2)) + self.from_features(features)[..., None]
        for block in self.blocks:
            x = block(x, *rings)
        moves: Tensor = self.move(x).float().transpose(1, 2)
        return vertices + moves * 0.02


class GCNMeshReg(nn.Module):
    neighbours: Tensor
    weights: Tensor

    def __init__(self, pipeline: PipelineConfig, width: int, blocks: int) -> None:
        super().__init__()
        self.extractor = voxel_feature_extractor()
        self.register, self.refine = _GraphNetwork(width, blocks), _GraphNetwork(width, blocks)
        for name, table in zip(("neighbours", "weights"), _one_rings(pipeline.layout), strict=True):
            self.register_buffer(name, table, persistent=False)

    def forward(self, surface: Tensor, occupancy_logits: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 7: the vertices (N, K, 3) after the registration, and after its refinement."""
        features = self.extractor(occupancy_logits.sigmoid()[:, None])
        first = self.register(surface, features, self.neighbours, self.weights)
        return first, self.refine(first.detach(), features, self.neighbours, self.weights)
