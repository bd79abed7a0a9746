"""The public colour data sets, with the splits of the point cloud paper. Their clouds come from our fitted hand."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.spatial.transform import Rotation

from handvox.errors import BadDataError, BadOptionError
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Dataset, Truth, choose_split, needed, reading
from handvox_models.datasets.layouts import own_skeleton
from handvox_models.datasets.mano import FROM_MANO, TIP_VERTICES, Mano
from handvox_models.datasets.pickles import load_pickle
from handvox_models.datasets.pictures import Photo, PicturedHand, in_camera, read_picture

_TIP_TO_BASE = np.r_[0, np.arange(1, 21).reshape(5, 4)[:, ::-1].ravel()]
_LITTLE_FIRST = np.r_[0, np.arange(1, 21).reshape(5, 4)[::-1].ravel()]
_RHD_LEFT_PARTS, _RHD_RIGHT_PARTS = range(2, 18), range(18, 34)
STB_PINHOLE = Pinhole(607.92271, 607.88192, 314.78337, 236.42484)
STB_TO_DEPTH = Rotation.from_rotvec([0.00531, -0.01196, 0.00301]).as_matrix(), np.array([-24.0381, -0.4563, -1.2326])
_REFERENCE_BONE_M = 0.04  # YouTube3D has no scale, so the paper gives the middle finger's first bone this length


def _json(path: Path, title: str) -> Any:
    with reading(needed(path, title)):
        return json.loads(path.read_bytes())


def _pinhole(matrix: Any) -> Pinhole:
    (fx, _, cx), (_, fy, cy), _ = np.asarray(matrix, float).tolist()
    return Pinhole(fx, fy, cx, cy)


def freihand(root: Path, split: str, _: Mano | None) -> Dataset[Photo]:
    """Zimmermann et al., 2019. Each pose of the training split comes on several backgrounds."""
    title = "FreiHAND"
    part = {"train": "training", "test": "evaluation"}[choose_split(title, split, ("train", "test"))]
    images = sorted(needed(root / part / "rgb", title).glob("[0-9]*.jpg"))
    matrices, joints_m = (_json(root / f"{part}_{name}.json", title) for name in ("K", "xyz"))

    def read(index: int) -> Photo:
        with reading(images[index]):
            pose = int(images[index].stem) % len(joints_m)
            hand = in_camera(Truth(np.reshape(joints_m[pose], (21, 3)), True), _pinhole(matrices[pose]))
        return Photo(images[index].name, read_picture(images[index]), [hand])

    return Dataset(title, split, own_skeleton(), len(images), read, pictures=True)


def rhd(root: Path, split: str, _: Mano | None) -> Dataset[Photo]:
    """Zimmermann and Brox, 2017. Of a picture's two hands, the one that has more pixels is used."""
    title = "RHD"
    part = {"train": "training", "test": "evaluation"}[choose_split(title, split, ("train", "test"))]
    labels = load_pickle(needed(root / part / f"anno_{part}.pickle", title))
    numbers = sorted(labels)

    def read(index: int) -> Photo:
        name, label = f"{numbers[index]:05}.png", labels[numbers[index]]
        with reading(root / part / "mask" / name), Image.open(root / part / "mask" / name) as mask:
            counts = np.bincount(np.asarray(mask).ravel(), minlength=_RHD_RIGHT_PARTS.stop)
            is_right = bool(counts[_RHD_RIGHT_PARTS].sum() >= counts[_RHD_LEFT_PARTS].sum())
            hand = in_camera(
                Truth(label["xyz"][_TIP_TO_BASE + 21 * is_right].astype(float), is_right), _pinhole(label["K"])
            )
        return Photo(name, read_picture(root / part / "color" / name), [hand])

    return Dataset(title, split, own_skeleton(), len(numbers), read, pictures=True)


def stb(root: Path, split: str, _: Mano | None) -> Dataset[Photo]:
    """Zhang et al., 2016: a left hand. The first of its six backgrounds is the test split."""
    title = "STB"
    testing, rows = choose_split(title, split, ("train", "test")) == "test", list[tuple[str, int, Floats]]()
    for path in sorted(needed(root / "labels", title).glob("B*_SK.mat")):
        if path.name.startswith("B1") == testing:
            with reading(path):
                try:
                    in_depth_mm = loadmat(path)["handPara"].T[:, _LITTLE_FIRST]
                except MatReadError as error:
                    raise BadDataError(str(error)) from None
            joints_m = (in_depth_mm - STB_TO_DEPTH[1]) @ STB_TO_DEPTH[0] / 1000
            joints_m[:, 0] = 2 * joints_m[:, 0] - joints_m[:, 9]  # it marks the palm's centre, not the wrist
            rows += [(path.name.removesuffix("_SK.mat"), number, each) for number, each in enumerate(joints_m)]

    def read(index: int) -> Photo:
        sequence, number, joints_m = rows[index]
        name = f"{sequence}/SK_color_{number}.png"
        with reading(name):
            return Photo(name, read_picture(root / "images" / name), [in_camera(Truth(joints_m, False), STB_PINHOLE)])

    return Dataset(title, split, own_skeleton(), len(rows), read, pictures=True)


def youtube3d(root: Path, split: str, mano: Mano | None) -> Dataset[Photo]:
    """Kulon et al., 2020. Videos come and go, so frames that have no file are left out."""
    title = "YouTube3D"
    if mano is None:
        raise BadOptionError("YouTube3D has meshes and no joints; give your MANO_RIGHT.pkl with --mano")
    path = root / f"youtube_{choose_split(title, split, ('train', 'val', 'test'))}.json"
    labels, regressor, rows = _json(path, title), mano.regressor, list[tuple[str, Floats, bool]]()
    with reading(path):
        names = {image["id"]: image["name"] for image in labels["images"] if (root / image["name"]).is_file()}
        for label in labels["annotations"]:
            if label["image_id"] in names:
                vertices = np.array(label["vertices"], float)
                joints = np.vstack([regressor @ vertices, vertices[TIP_VERTICES]])[FROM_MANO]
                rows.append((names[label["image_id"]], joints, not label["is_left"]))

    def read(index: int) -> Photo:
        name, joints, is_right = rows[index]
        with reading(name):
            joints_m = (joints - joints[0]) * _REFERENCE_BONE_M / np.linalg.norm(joints[10] - joints[9])
            return Photo(name, read_picture(root / name), [PicturedHand(Truth(joints_m, is_right), joints[:, :2])])

    return Dataset(title, split, own_skeleton(), len(rows), read, pictures=True)
