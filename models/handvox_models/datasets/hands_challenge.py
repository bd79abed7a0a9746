"""HANDS17 (Yuan et al.) and task 1 of HANDS19 (Armagan et al.), which are both drawn from BigHand2.2M."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from handvox.errors import BadDataError
from handvox.frames.camera import Camera
from handvox.numerics.arrays import Floats
from handvox.numerics.geometry import best_similarity
from handvox_models.datasets.base import (
    Dataset,
    Example,
    NamedRows,
    Truth,
    choose_split,
    depth_image,
    needed,
    reading,
)
from handvox_models.datasets.images import plain_depth
from handvox_models.datasets.layouts import own_skeleton, typical
from handvox_models.datasets.mano import FROM_MANO, Mano
from handvox_models.datasets.submissions import named_lines

CAMERA = Camera(475.065948, 475.065857, 315.944855, 245.287079)
ORDER = np.array([0, 1, 6, 7, 8, 2, 9, 10, 11, 3, 12, 13, 14, 4, 15, 16, 17, 5, 18, 19, 20])
_SUBMIT = partial(named_lines, lambda joints_m: joints_m[ORDER.argsort()] * 1000)


def _example(images: Path, name: str, hands: list[Truth], box: Floats | None) -> Example:
    return Example(name, depth_image(plain_depth(images / PureWindowsPath(name).name), CAMERA), hands, box)


def _truth(labels: NamedRows, index: int) -> Truth:
    name, values = labels[index]
    with reading(name):
        return Truth(values.reshape(21, 3)[ORDER] / 1000, True)


def _challenge(title: str, images: Path, boxes: NamedRows, *, sized: bool, folder: str = "") -> Dataset[Example]:
    def read(index: int) -> Example:
        name, values = boxes[index]
        return _example(
            images,
            folder + PureWindowsPath(name).name if folder else name,
            [],
            values.reshape(2, 2).cumsum(0) if sized else values.reshape(2, 2),
        )

    return Dataset(title, "challenge", own_skeleton(), len(boxes), read, labelled=False, submit=_SUBMIT)


def hands17(root: Path, split: str, _: Mano | None) -> Dataset[Example]:
    title = "HANDS17"
    if choose_split(title, split, ("train", "challenge")) == "challenge":
        boxes = NamedRows(needed(root / "frame/BoundingBox.txt", title), (4,))  # left, top, width, height
        return _challenge(title, needed(root / "frame/images", title), boxes, sized=True, folder="frame/images/")
    images = needed(root / "training/images", title)
    labels = NamedRows(needed(root / "training/Training_Annotation.txt", title), (63,))

    def read(index: int) -> Example:
        return _example(images, labels.name(index), [_truth(labels, index)], None)

    return Dataset(title, split, own_skeleton(), len(labels), read, submit=_SUBMIT)


def _with_mesh(truth: Truth, mano: Mano, values: Floats) -> Truth:
    """The pose is in MANO's principal components. The labelled joints place the mesh, so the crop is not needed."""
    vertices, joints = mano.posed(np.r_[0, 0, 0, values[8:53] @ mano.components + mano.mean_pose], values[53:])
    matrix, shift_m = best_similarity(joints, truth.joints_m[FROM_MANO.argsort()[:16]])
    return replace(truth, vertices_m=vertices @ matrix.T + shift_m)


def hands19(root: Path, split: str, mano: Mano | None) -> Dataset[Example]:
    """The paper trains on 90% of the labelled frames and tests on the rest. Here those are the last tenth."""
    title, root = "HANDS19", root / "Task1" if (root / "Task1").is_dir() else root
    if choose_split(title, split, ("train", "test", "challenge")) == "challenge":
        boxes = NamedRows(needed(root / "test_bbs.txt", title), (4,))
        return _challenge(title, needed(root / "test_images", title), boxes, sized=False)
    images, labels = (
        needed(root / "training_images", title),
        NamedRows(needed(root / "training_joint_annotation.txt", title), (63,)),
    )
    boxes = NamedRows(needed(root / "training_bbs.txt", title), (4,))
    poses = NamedRows(needed(root / "training_mano_annotation.txt", title), (63,)) if mano else labels
    if not len(labels) == len(boxes) == len(poses):
        raise BadDataError(f"the training_*.txt files of {root} differ in length; unpack them again")
    chosen = range(len(labels) * 9 // 10) if split == "train" else range(len(labels) - len(labels) // 10, len(labels))

    def hands(index: int) -> list[Truth]:
        truth = _truth(labels, index)
        return [_with_mesh(truth, mano, poses[index][1]) if mano else truth]

    def read(index: int) -> Example:
        row = chosen[index]
        return _example(images, labels.name(row), hands(row), boxes[row][1].reshape(2, 2))

    layout = typical(own_skeleton(), len(labels), hands, mano.faces) if mano else own_skeleton()
    return Dataset(title, split, layout, len(chosen), read, submit=_SUBMIT)
