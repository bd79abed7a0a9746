"""ICVL (Tang et al.): 16 joints."""

from functools import partial
from pathlib import Path

import numpy as np

from handvox.frames.camera import Camera
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Dataset, Example, NamedRows, Truth, choose_split, depth_image, needed, reading
from handvox_models.datasets.images import plain_depth
from handvox_models.datasets.layouts import skeleton, typical
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.submissions import as_uvd, uvd_lines

PINHOLE = Pinhole(240.99, 240.96, 160, 120)
_CAMERA = Camera(**vars(PINHOLE), max_depth=30)  # its background reads 32001
_TITLE = "ICVL"
_LISTS = {"train": ("Training", ["labels.txt"]), "test": ("Testing", ["test_seq_1.txt", "test_seq_2.txt"])}
_PARENTS: dict[str, str | None] = {"palm": None}
for _finger in ("thumb", "index", "middle", "ring", "pinky"):
    _PARENTS |= {f"{_finger}_root": "palm", f"{_finger}_middle": f"{_finger}_root"}
    _PARENTS[f"{_finger}_tip"] = f"{_finger}_middle"


def _curl(joints_m: Floats) -> float:
    """Positive where the fingers bend as a right hand's do."""
    root, middle, tip = joints_m[4:].reshape(4, 3, 3).swapaxes(0, 1)
    return float(np.cross(middle - root, tip - middle).sum(0) @ (root[0] - root[-1]))


def icvl(root: Path, split: str, _: Mano | None) -> Dataset[Example]:
    """Listed frames that have no file are left out. The set does not say its side, so that is read from its labels."""
    part, lists = _LISTS[choose_split(_TITLE, split, tuple(_LISTS))]
    images = needed(root / part / "Depth", _TITLE)
    files = {path.relative_to(images).as_posix() for path in images.rglob("*.png")}
    tables = [NamedRows(needed(root / part / name, _TITLE), (48,)) for name in lists]
    rows = [(table, row) for table in tables for row in range(len(table)) if table.name(row) in files]

    def joints_m(index: int) -> Floats:
        table, row = rows[index]
        u, v, depth_mm = table[row][1].reshape(16, 3).T
        return PINHOLE.unproject(u, v, depth_mm / 1000)

    is_right = sum(_curl(joints_m(index)) for index in range(0, len(rows), len(rows) // 500 + 1)) > 0

    def name(index: int) -> str:
        return rows[index][0].name(rows[index][1])

    def hands(index: int) -> list[Truth]:
        with reading(name(index)):
            return [Truth(joints_m(index), is_right)]

    def read(index: int) -> Example:
        return Example(name(index), depth_image(plain_depth(images / name(index)), _CAMERA), hands(index))

    layout = typical(skeleton(_PARENTS, ("palm", "middle_root")), len(rows), hands)
    submit = partial(uvd_lines, partial(as_uvd, PINHOLE, np.arange(16)), 16)
    return Dataset(_TITLE, split, layout, len(rows), read, submit=submit)
