"""GCN-MeshReg for the `depth` model (HandVoxNet++, section 4.3.1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.layout import Layout
from handvox.voxels.occupancy import SHAPE_GRID
from handvox_models.networks.mesh_graph import MeshGraph, gather
from handvox_models.networks.shape import CONTEXT_CHANNELS, occupancy_logits

_PROBE = 0.035  # how far inside and outside each node the volumes are read: about 4 mm
_MOVE_UNIT = 0.02
_LAST_CENTRE = 1 - 1 / SHAPE_GRID


class GraphBlock(nn.Module):
    """Equation 6 in a residual bottleneck. Neighbours are gathered; the adjacency matrix is never built."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width // 2), nn.ReLU())
        self.widen = nn.Sequential(nn.Linear(width * 3 // 2, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        own = self.narrow(x)
        shares = torch.full((1, len(neighbours)), 1 / len(neighbours), device=x.device)
        around = (shares @ gather(own, neighbours).flatten(2)).view_as(own)  # a mean, as the faster product
        # The mean of all nodes is the same for each, so its share of the first layer is worked out once.
        near, whole = torch.split(self.widen.get_parameter("0.weight"), x.shape[-1], 1)
        shared = functional.linear(own.mean(1, keepdim=True), whole, self.widen.get_parameter("0.bias"))
        update: Tensor = self.widen[1:](functional.linear(torch.cat([own, around], -1), near) + shared)
        return x + update


class Registration(nn.Module):
    """Moves the surface onto the occupancy. Each node reads the volumes at its own place, not one global vector."""

    def __init__(self, layout: Layout, nodes: int, width: int, blocks: int, cycles: int, stride: float = 1) -> None:
        super().__init__()
        self.graph, self.cycles, self.unit = MeshGraph(layout, nodes), cycles, _MOVE_UNIT * stride
        self.identity = nn.Parameter(torch.randn(1, len(self.graph.vertex_ids), width) * 0.3)
        self.read = nn.Linear(CONTEXT_CHANNELS + 12, width)
        self.blocks = nn.ModuleList(GraphBlock(width) for _ in range(blocks))
        self.move = nn.Linear(width, 4)
        nn.init.zeros_(self.move.weight)
        nn.init.zeros_(self.move.bias)

    def forward(self, surface: Tensor, spans: Tensor, context: Tensor, front_z: Tensor) -> list[Tensor]:
        """The nodes' moves (N, nodes, 3) after each cycle of equation 7."""
        start, normals = gather(surface, self.graph.vertex_ids), self.graph.normals(surface)
        probes = torch.stack([start - _PROBE * normals, start, start + _PROBE * normals], 1)
        moves, x, cycles = torch.zeros_like(start), self.identity, []
        for _ in range(self.cycles):
            at = probes + moves.detach()[:, None]
            across = at[..., :2]
            within = across.clamp(-_LAST_CENTRE, _LAST_CENTRE)  # as padding by the border would, at a fifth of the cost
            columns = functional.grid_sample(spans, within, align_corners=False)
            inside = occupancy_logits(columns, at[:, None, ..., 2]).sigmoid()
            seen_z = functional.grid_sample(front_z, across, "nearest", "border", align_corners=False)[:, 0]
            around = functional.grid_sample(context, across[:, 1:2], align_corners=False)[:, :, 0]
            readings = torch.cat([inside * 2 - 1, ((seen_z - at[..., 2]) * 8).clamp(-1.5, 1.5), around], 1)
            x = x + self.read(torch.cat([readings.transpose(1, 2), normals, at[:, 1]], -1))
            for block in self.blocks:
                x = block(x, self.graph.neighbours)
            step = self.move(x).float() * self.unit
            moves = moves + step[..., :3] + step[..., 3:] * normals
            cycles.append(moves)
        return cycles
