"""The files that the challenges take. A missed frame's numbers are zeros."""

import json
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from handvox.errors import BadOptionError
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Floats, Integers
from handvox_models.datasets.base import Answer

_MANO_VERTICES = 778
Convert = Callable[[Floats], Floats]  # from our order, axes and unit to the set's


def as_uvd(pinhole: Pinhole, order: Integers, joints_m: Floats) -> Floats:
    """Column, row and depth in millimetres."""
    return np.column_stack([pinhole.project(joints_m), joints_m[:, 2] * 1000])[order]


def _zipped(path: Path, name: str, text: str) -> Path:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return path


def _numbers(answer: Answer, convert: Convert, joints: int) -> list[str]:
    values = np.zeros((joints, 3)) if answer.joints_m is None else convert(answer.joints_m)
    return [f"{value:.4f}" for value in values.ravel()]


def named_lines(convert: Convert, answers: Sequence[Answer], folder: Path) -> Path:
    """HANDS17 and HANDS19."""
    lines = ("\t".join([answer.name, *_numbers(answer, convert, 21)]) + "\n" for answer in answers)
    return _zipped(folder / "result.zip", "result.txt", "".join(lines))


def uvd_lines(convert: Convert, joints: int, answers: Sequence[Answer], folder: Path) -> Path:
    """ICVL, NYU and MSRA."""
    path = folder / "result.txt"
    path.write_text("".join(" ".join(_numbers(answer, convert, joints)) + "\n" for answer in answers))
    return path


def joints_and_vertices(convert: Convert, signs: Floats, answers: Sequence[Answer], folder: Path) -> Path:
    """HO-3D."""
    joints, vertices = list[Floats](), list[Floats]()
    for answer in answers:
        if answer.joints_m is None:
            joints.append(np.zeros((21, 3)))
            vertices.append(np.zeros((_MANO_VERTICES, 3)))
        elif answer.vertices_m is None or len(answer.vertices_m) != _MANO_VERTICES:
            raise BadOptionError(f"this challenge takes MANO's {_MANO_VERTICES} vertices; train the model with --mano")
        else:
            joints.append(convert(answer.joints_m))
            vertices.append(answer.vertices_m * signs)
    text = json.dumps([[each.astype(float).round(6).tolist() for each in part] for part in (joints, vertices)])
    return _zipped(folder / "pred.zip", "pred.json", text)
