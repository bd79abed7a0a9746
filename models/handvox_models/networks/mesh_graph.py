"""A coarse graph over the hand's mesh. Moving its nodes moves the vertices smoothly, at a quarter of the cost."""

from functools import reduce

import numpy as np
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn
from torch.nn import functional

from handvox.hand.layout import Layout

NEIGHBOURS = 6  # a node's own included
_CARRIERS = 4  # the nodes that move one vertex


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """Rows of (N, rows, C) at a table of indices: (N, *indices.shape, C)."""
    return torch.unflatten(values.index_select(1, indices.flatten()), 1, indices.shape)


class MeshGraph(nn.Module):
    """Its tables are stored with the weights, which mean nothing without them."""

    vertex_ids: Tensor  # (nodes,)
    corners: Tensor  # (3, nodes): a triangle around each node, for its normal
    neighbours: Tensor  # (NEIGHBOURS, nodes)
    carriers: Tensor  # (_CARRIERS, V)
    shares: Tensor  # (_CARRIERS, V, 3): repeated, since broadcasting over three values is slow

    def __init__(self, layout: Layout, nodes: int) -> None:
        super().__init__()
        vertices, faces, (starts, ends) = layout.vertices_m, layout.faces, layout.edges.T
        edges = coo_matrix((np.linalg.norm(vertices[starts] - vertices[ends], axis=1), (starts, ends))).tocsr()
        ids, rows = [0], [dijkstra(edges, directed=False, indices=[0])[0]]
        while len(ids) < min(nodes, len(vertices)):  # farthest first, along the surface
            ids.append(int(np.min(rows, axis=0).argmax()))
            rows.append(dijkstra(edges, directed=False, indices=ids[-1:])[0])
        distances = np.minimum(rows, 1e3)  # a mesh may be in pieces
        carriers = distances.argsort(0)[: _CARRIERS + 1]
        nearness = 1 / (np.take_along_axis(distances, carriers, 0) + 0.004)
        shares = nearness[:-1] - nearness[-1] + 1e-6
        areas = np.linalg.norm(np.cross(*(vertices[faces[:, 1:]] - vertices[faces[:, :1]]).swapaxes(0, 1)), axis=1)
        tables = {
            "vertex_ids": np.array(ids),
            "corners": faces[[np.argmax(areas * (faces == i).any(1)) for i in ids]].T.astype(np.int64),
            "neighbours": distances[:, ids].argsort(0)[:NEIGHBOURS],
            "carriers": carriers[:-1],
            "shares": (shares / shares.sum(0))[..., None].repeat(3, -1).astype(np.float32),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(table)))

    def normals(self, vertices: Tensor) -> Tensor:
        """Outward unit normals (N, nodes, 3) of a right hand."""
        a, b, c = gather(vertices, self.corners).unbind(1)
        return functional.normalize(torch.linalg.cross(b - a, c - a), dim=-1)

    def to_vertices(self, moves: Tensor) -> Tensor:
        """Moves of the nodes (N, nodes, 3) to moves of the vertices (N, V, 3)."""
        carried = (gather(moves, rows) * share for rows, share in zip(self.carriers, self.shares, strict=True))
        total: Tensor = reduce(torch.add, carried)
        return total
