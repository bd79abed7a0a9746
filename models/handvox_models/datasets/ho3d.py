"""HO-3D (Hampali et al.): right hands that hold objects."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import BadDataError
from handvox.frames.camera import Camera
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Dataset, Example, Truth, choose_split, depth_image, needed, reading
from handvox_models.datasets.images import packed_depth
from handvox_models.datasets.layouts import own_skeleton, typical
from handvox_models.datasets.mano import FROM_MANO, Mano
from handvox_models.datasets.pickles import load_pickle
from handvox_models.datasets.submissions import joints_and_vertices

UNIT_M = 0.00012498664727900177
SIGNS = np.array([1.0, -1.0, -1.0])  # its y is up, and it looks along -z
_TITLE, _TEST_JOINTS, _TEST_VERTICES = "HO-3D", "evaluation_xyz.json", "evaluation_verts.json"


def ho3d(root: Path, split: str, mano: Mano | None) -> Dataset[Example]:
    split = choose_split(
        _TITLE, split, ("train", "test", "challenge") if (root / _TEST_JOINTS).is_file() else ("train", "challenge")
    )
    part = "train" if split == "train" else "evaluation"
    folder, listed = needed(root / part, _TITLE), needed(root / f"{part}.txt", _TITLE)
    with reading(listed):
        names = listed.read_text("utf-8-sig").split()

    def path(index: int, kind: str, suffix: str) -> Path:
        sequence, _, number = names[index].partition("/")
        return folder / sequence / kind / f"{number}{suffix}"

    def test_labels(name: str, points: int) -> Floats:
        with reading(root / name):
            labels: Floats = np.array(json.loads((root / name).read_bytes()), np.float32) * SIGNS.astype(np.float32)
            if labels.shape != (len(names), points, 3):
                raise BadDataError(f"it must hold {points} points for each of the {len(names)} frames of {listed.name}")
            return labels

    joints_m = test_labels(_TEST_JOINTS, 21)[:, FROM_MANO] if split == "test" else None
    meshes_m = (
        test_labels(_TEST_VERTICES, 778) if split == "test" and mano and (root / _TEST_VERTICES).is_file() else None
    )

    def hands(meta: Any, index: int) -> list[Truth]:
        if joints_m is not None:
            return [Truth(joints_m[index].astype(float), True, None if meshes_m is None else meshes_m[index])]
        if split != "train" or meta["handJoints3D"] is None:
            return []
        vertices_m = (mano.posed(meta["handPose"], meta["handBeta"])[0] + meta["handTrans"]) * SIGNS if mano else None
        return [Truth(meta["handJoints3D"][FROM_MANO] * SIGNS, True, vertices_m)]

    def read(index: int) -> Example:
        meta, values = load_pickle(path(index, "meta", ".pkl")), packed_depth(path(index, "depth", ".png"), 0, 1)
        with reading(path(index, "meta", ".pkl")):
            (fx, _, cx), (_, fy, cy), _ = meta["camMat"].tolist()
            box = np.reshape(meta["handBoundingBox"], (2, 2)).astype(float) if "handBoundingBox" in meta else None
            return Example(names[index], depth_image(values, Camera(fx, fy, cx, cy, UNIT_M)), hands(meta, index), box)

    layout = own_skeleton()
    if mano and (split == "train" or meshes_m is not None):
        layout = typical(layout, len(names), lambda index: read(index).hands, mano.faces)
    submit = partial(joints_and_vertices, lambda joints_m: joints_m[FROM_MANO.argsort()] * SIGNS, SIGNS)
    return Dataset(_TITLE, split, layout, len(names), read, labelled=split != "challenge", submit=submit)
