"""GCN-MeshReg (section 4.3.1): the voxel feature extractor, the graph network, and its refinement."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.layout import Layout
from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.mesh_graph import gather
from handvox_models.networks.paper.v2v_pose_net import SameSizeConv3d

FEATURES = 2187
_PROBES = (-0.08, -0.035, 0, 0.035, 0.08)  # along each vertex's normal: up to about 10 mm inside and outside
_MOVE_UNIT = 0.02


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


def _ring_means(x: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
    """Of features (N, C, K). Runtimes gather whole rows many times faster than single values."""
    around = gather(x.transpose(1, 2), neighbours)
    return (around * weights.to(x.dtype)[..., None]).sum(1).transpose(1, 2)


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
        out: Tensor = self.widen(_ring_means(self.convolve(self.narrow(x)), neighbours, weights)) + self.skip(x)
        return out


class _Probes(nn.Module):
    """The occupancy along each vertex's normal, and the normal, as features (N, width, K)."""

    corners: Tensor  # (3, K): a triangle at each vertex

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.read, self.along = nn.Conv1d(len(_PROBES) + 3, width, 1), _layer(32, 1)
        faces = np.zeros(len(layout.vertices_m), int)
        faces[layout.faces.ravel()] = np.arange(layout.faces.size) // 3
        self.register_buffer("corners", torch.from_numpy(layout.faces[faces].T.astype(np.int64)), persistent=False)

    def forward(self, vertices: Tensor, occupancy: Tensor, *rings: Tensor) -> tuple[Tensor, Tensor]:
        """Also the unit normals (N, 3, K)."""
        a, b, c = gather(vertices, self.corners).unbind(1)
        normals = functional.normalize(_ring_means(torch.linalg.cross(b - a, c - a).transpose(1, 2), *rings), dim=1)
        at = torch.stack([vertices + step * normals.transpose(1, 2) for step in _PROBES], 1)
        inside = functional.grid_sample(occupancy, at[:, None], align_corners=False)[:, 0, 0]
        return self.read(torch.cat([inside * 4 - 2, normals], 1)), normals


class _GraphNetwork(nn.Module):
    """G_cnn. The features are the same at every vertex, so they are projected once and added, not concatenated."""

    def __init__(self, width: int, blocks: int, probes: _Probes | None) -> None:
        super().__init__()
        self.from_vertices, self.from_features = nn.Conv1d(3, width, 1), nn.Linear(FEATURES, width, bias=False)
        self.blocks = nn.ModuleList([*(_Block(width, width) for _ in range(blocks)), _Block(width, 64), _Block(64, 32)])
        self.move, self.probes = _layer(32, 3), probes
        if probes:  # it starts by leaving the surface as it is
            for layer in (self.move[-1], probes.along[-1], self.from_features):
                for weight in layer.parameters():
                    nn.init.zeros_(weight)

    def forward(self, vertices: Tensor, occupancy: Tensor, features: Tensor, *rings: Tensor) -> Tensor:
        x = self.from_vertices(vertices.transpose(1, 2)) + self.from_features(features)[..., None]
        if self.probes:
            readings, normals = self.probes(vertices, occupancy, *rings)
            x = x + readings
        for block in self.blocks:
            x = block(x, *rings)
        moves: Tensor = self.move(x).float()
        if self.probes:  # neighbours read different cells, which would roughen the mesh
            moves = _ring_means(_ring_means(moves + self.probes.along(x) * normals, *rings), *rings)
        return vertices + moves.transpose(1, 2) * _MOVE_UNIT


class GCNMeshReg(nn.Module):
    """With `probes`, each vertex also reads the occupancy around its own place."""

    neighbours: Tensor
    weights: Tensor

    def __init__(self, pipeline: PipelineConfig, width: int, blocks: int, probes: bool = False) -> None:
        super().__init__()
        self.extractor = voxel_feature_extractor()
        self.register, self.refine = (
            _GraphNetwork(width, blocks, _Probes(pipeline.layout, width) if probes else None) for _ in range(2)
        )
        for name, table in zip(("neighbours", "weights"), _one_rings(pipeline.layout), strict=True):
            self.register_buffer(name, table, persistent=False)

    def forward(self, surface: Tensor, occupancy_logits: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 7: the vertices (N, K, 3) after the registration, and after its refinement."""
        occupancy = occupancy_logits.sigmoid()[:, None]
        given = occupancy, self.extractor(occupancy), self.neighbours, self.weights
        first = self.register(surface, *given)
        return first, self.refine(first.detach(), *given)
