"""The hand's mesh, skinned to OpenXR's joints, in glTF. glTF's axes are OpenXR's."""

from functools import cache

import numpy as np

from handvox.hand.gltf import INDICES, VERTICES, Gltf
from handvox.hand.openxr import XR_NAMES
from handvox.hand.template import vertex_normals
from handvox.hand.topology import topology
from handvox.numerics.arrays import Floats, rotation_matrices
from handvox.options import Side

# Without a material, glTF's is bare metal, which most viewers draw black.
_CLAY = {"baseColorFactor": [0.8, 0.8, 0.8, 1], "metallicFactor": 0, "roughnessFactor": 0.7}


def _inverse_bind_matrices(positions: Floats, rotations: Floats) -> Floats:
    """Column by column, as glTF stores them."""
    inverses, matrices = rotation_matrices(rotations).swapaxes(1, 2), np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3:] = inverses, -inverses @ positions[..., None]
    return matrices.swapaxes(1, 2)


def add_skinned_mesh(gltf: Gltf, side: Side, joints: list[int], skeleton: int, name: str) -> None:
    """Put a hand in the scene. `joints` are the nodes of OpenXR's 26, and the node `skeleton` lies above them all."""
    whole = topology("openxr")
    hand = whole.side(side)
    # glTF has one UV for each vertex, so vertices on a seam are doubled.
    corners, indices = np.unique(np.c_[hand.faces.ravel(), hand.face_uvs.reshape(-1, 2)], axis=0, return_inverse=True)
    ids = corners[:, 0].astype(int)
    arrays = {
        "POSITION": hand.vertices[ids],
        "NORMAL": vertex_normals(hand.vertices, hand.faces)[ids],
        "TEXCOORD_0": np.c_[corners[:, 1], 1 - corners[:, 2]],
        "JOINTS_0": whole.skin_joints[ids],
        "WEIGHTS_0": whole.skin_weights[ids],
    }
    primitive = {
        "attributes": {key: gltf.accessor(array, key == "POSITION", VERTICES) for key, array in arrays.items()},
        "indices": gltf.accessor(indices.ravel(), target=INDICES),
        "material": gltf.add("materials", name=name, pbrMetallicRoughness=_CLAY, doubleSided=True),
    }
    inverses = gltf.accessor(_inverse_bind_matrices(hand.openxr_positions, hand.openxr_rotations))
    mesh, skin = (
        gltf.add("meshes", primitives=[primitive]),
        gltf.add("skins", joints=joints, inverseBindMatrices=inverses),
    )
    gltf.roots += [skeleton, gltf.add("nodes", name=name, mesh=mesh, skin=skin)]


@cache
def rigged_glb(side: Side) -> bytes:
    """The hand at rest. Its joints are siblings, since OpenXR gives each one's pose in the same space."""
    gltf, hand = Gltf("handvox"), topology("openxr").side(side)
    poses = zip(XR_NAMES, hand.openxr_positions.tolist(), hand.openxr_rotations.tolist(), strict=True)
    joints = [gltf.add("nodes", name=name, translation=position, rotation=turn) for name, position, turn in poses]
    add_skinned_mesh(gltf, side, joints, gltf.add("nodes", name="skeleton", children=joints), f"{side}_hand")
    return gltf.glb()
