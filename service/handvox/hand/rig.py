"""The hand at rest as a rigged GLB, whose joints take the `openxr` output as it comes.

trimesh writes no skins, and pygltflib only mirrors this JSON, so the buffers would still be packed here.
"""

import json
import struct
from functools import cache
from typing import Any

import numpy as np

from handvox.hand.template import vertex_normals
from handvox.hand.topology import topology
from handvox.numerics.arrays import Array
from handvox.options import Side

_COMPONENT_TYPES = {"uint16": 5123, "float32": 5126}
_SHAPES = {(): "SCALAR", (2,): "VEC2", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}


def _inverse_bind_matrices(positions: Array, rotations: Array) -> Array:
    """Column by column, as glTF stores them."""
    vector, w = rotations[:, None, :3], rotations[:, None, 3:]
    twice = 2 * np.cross(vector, np.eye(3))
    axes = np.eye(3) + w * twice + np.cross(vector, twice)  # each joint's own axes, as rows
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3:] = axes, -axes @ positions[..., None]
    return matrices.swapaxes(1, 2)


@cache
def rigged_glb(side: Side) -> bytes:
    """glTF's axes are OpenXR's. The joints are siblings, since OpenXR gives each one's pose in the same space."""
    whole = topology("openxr")
    hand = whole.side(side)
    # glTF has one UV for each vertex, so vertices on a seam are doubled.
    corners, indices = np.unique(np.c_[hand.faces.ravel(), hand.face_uvs.reshape(-1, 2)], axis=0, return_inverse=True)
    ids = corners[:, 0].astype(int)
    attributes = {
        "POSITION": hand.vertices[ids],
        "NORMAL": vertex_normals(hand.vertices, hand.faces)[ids],
        "TEXCOORD_0": np.c_[corners[:, 1], 1 - corners[:, 2]],
        "JOINTS_0": whole.skin_joints[ids],
        "WEIGHTS_0": whole.skin_weights[ids],
    }
    body, views, accessors = b"", list[dict[str, int]](), list[dict[str, Any]]()
    for given in (
        *attributes.values(),
        indices.ravel(),
        _inverse_bind_matrices(hand.openxr_positions, hand.openxr_rotations),
    ):
        array = given.astype("<f4" if given.dtype.kind == "f" else "<u2")
        kind = {"componentType": _COMPONENT_TYPES[array.dtype.name], "type": _SHAPES[array.shape[1:]]}
        accessors.append({"bufferView": len(views), "count": len(array), **kind})
        views.append({"buffer": 0, "byteOffset": len(body), "byteLength": array.nbytes})
        body += array.tobytes() + bytes(-array.nbytes % 4)
    accessors[0] |= {"min": hand.vertices.min(0).tolist(), "max": hand.vertices.max(0).tolist()}

    joints = list(range(len(whole.openxr_names)))
    poses = zip(whole.openxr_names, hand.openxr_positions.tolist(), hand.openxr_rotations.tolist(), strict=True)
    primitive = {"attributes": {name: index for index, name in enumerate(attributes)}, "indices": len(attributes)}
    document = {
        "asset": {"version": "2.0", "generator": "handvox"},
        "scene": 0,
        "scenes": [{"nodes": [len(joints), len(joints) + 1]}],
        "nodes": [
            *({"name": name, "translation": position, "rotation": rotation} for name, position, rotation in poses),
            {"name": "skeleton", "children": joints},
            {"name": f"{side}_hand", "mesh": 0, "skin": 0},
        ],
        "meshes": [{"primitives": [primitive]}],
        "skins": [{"joints": joints, "inverseBindMatrices": len(attributes) + 1}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(body)}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(body), b"BIN\0") + body
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
