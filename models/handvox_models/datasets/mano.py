"""The user's own MANO file, which gives the meshes of HANDS19 and HO-3D (Romero, Tzionas and Black, 2017)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csc_matrix
from scipy.spatial.transform import Rotation

from handvox.errors import BadDataError
from handvox.numerics.arrays import Floats, Integers
from handvox_models.datasets.base import reading
from handvox_models.datasets.pickles import load_pickle
from handvox_models.networks.skinning import skin

# For each of handvox's joints, its place in MANO's order: 16 joints, then the five tips.
FROM_MANO = np.array([0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20])
TIP_VERTICES = np.array([745, 333, 444, 555, 672])  # from the thumb to the little finger
_KEYS = ("v_template", "shapedirs", "posedirs", "J_regressor", "weights", "hands_components", "hands_mean")


def _dense(value: Any) -> Floats:
    """An array, from the state of the chumpy or scipy object that held it."""
    if not isinstance(value, dict):
        return np.asarray(value, float)
    if "indptr" in value:
        matrix = csc_matrix((value["data"], value["indices"], value["indptr"]), tuple(value["_shape"]))
        matrix.check_format()
        return np.asarray(matrix.toarray(), float)
    if "idxs" in value:
        return _dense(value["a"]).ravel()[value["idxs"]].reshape(value["preferred_shape"])
    return _dense(value["x"])


@dataclass(frozen=True, eq=False)
class Mano:
    template: Floats  # (V, 3)
    shapes: Floats  # (V, 3, 10)
    correctives: Floats  # (V, 3, 135)
    regressor: Floats  # (16, V)
    weights: Floats  # (V, 16)
    components: Floats  # (45, 45)
    mean_pose: Floats  # (45,)
    parents: Integers  # (16,)
    faces: Integers

    @classmethod
    def load(cls, path: Path) -> "Mano":
        stored = load_pickle(path)
        with reading(f"{path} is not MANO_RIGHT.pkl"):
            arrays = dict(zip(cls.__annotations__, (_dense(stored[key]) for key in _KEYS), strict=False))
            mano = cls(**arrays, parents=stored["kintree_table"][0].astype(int), faces=stored["f"].astype(np.int32))
            if mano.weights.shape != (len(mano.template), 16):
                raise BadDataError("it does not have a hand's 16 joints")
        return mano

    def posed(self, rotation_vectors: Floats, shape: Floats) -> tuple[Floats, Floats]:
        """Vertices (V, 3) and joints (16, 3), from the wrist's and the fingers' 48 values and 10 of shape."""
        rest = self.template + self.shapes[..., : len(shape)] @ shape
        joints, turns = self.regressor @ rest, Rotation.from_rotvec(np.reshape(rotation_vectors, (16, 3))).as_matrix()
        rest = rest + self.correctives @ (turns[1:] - np.eye(3)).ravel()
        transforms = np.zeros((16, 3, 4))
        for joint, parent in enumerate(self.parents):
            above = transforms[parent] if joint else np.eye(3, 4)
            transforms[joint, :, :3] = above[:, :3] @ turns[joint]
            transforms[joint, :, 3] = above @ np.append(joints[joint], 1) - transforms[joint, :, :3] @ joints[joint]
        return skin(rest, self.weights, transforms), skin(joints, np.eye(16), transforms)
