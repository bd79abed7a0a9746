"""MSRA (Sun et al.): nine people, of whom one is left out for testing."""

from functools import partial
from pathlib import Path

import numpy as np

from handvox.errors import BadDataError
from handvox.frames.camera import Camera
from handvox.frames.limits import check_size
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Dataset, Example, NamedRows, Truth, depth_image, leave_one_out, needed, reading
from handvox_models.datasets.layouts import own_skeleton
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.submissions import as_uvd, uvd_lines

PINHOLE = Pinhole(241.42, 241.42, 160, 120)
ORDER = np.r_[0, 17:21, 1:17]
_CAMERA = Camera(**vars(PINHOLE), depth_unit=0.001)
_TITLE, _PEOPLE, _HEADER_BYTES = "MSRA", [f"P{number}" for number in range(9)], 24


def _depth(data: bytes) -> tuple[Floats, Floats]:
    """The whole frame, and the corners of the part that the file holds."""
    width, height, left, top, right, bottom = np.frombuffer(data[:_HEADER_BYTES], "<i4").tolist()
    check_size(width, height)
    inside = 0 <= left < right <= width and 0 <= top < bottom <= height
    if not inside or len(data) != _HEADER_BYTES + 4 * (right - left) * (bottom - top):
        raise BadDataError("its size does not match its header")
    values = np.zeros((height, width), np.float32)
    values[top:bottom, left:right] = np.frombuffer(data, "<f4", offset=_HEADER_BYTES).reshape(bottom - top, -1)
    return values, np.array([[left, top], [right - 1, bottom - 1]], float)


def msra(root: Path, split: str, _: Mano | None) -> Dataset[Example]:
    """Plain `train` and `test` leave out P0."""
    split, names = leave_one_out(_TITLE, split, _PEOPLE, default=0)
    people = [needed(root / name, _TITLE) for name in names]
    folders = [folder for person in people for folder in sorted(person.iterdir()) if folder.is_dir()]
    tables = {folder: NamedRows(needed(folder / "joint.txt", _TITLE), (63,), named=False, skip=1) for folder in folders}
    rows = [(folder, row) for folder, table in tables.items() for row in range(len(table))]

    def read(index: int) -> Example:
        folder, row = rows[index]
        path, joints_mm = folder / f"{row:06}_depth.bin", tables[folder][row][1].reshape(21, 3)
        with reading(path):
            values, box = _depth(path.read_bytes())
            truth = Truth(joints_mm[ORDER] * (0.001, -0.001, -0.001), True)
            return Example(path.relative_to(root).as_posix(), depth_image(values, _CAMERA), [truth], box)

    submit = partial(uvd_lines, partial(as_uvd, PINHOLE, ORDER.argsort()), 21)
    return Dataset(_TITLE, split, own_skeleton(), len(rows), read, submit=submit)
