"""Depth files as data sets store them."""

from pathlib import Path

import numpy as np
from PIL import Image

from handvox.frames.decode import decode_depth
from handvox.frames.limits import check_size
from handvox.numerics.arrays import Array
from handvox_models.datasets.base import reading


def plain_depth(path: Path) -> Array:
    with reading(path):
        return decode_depth(path.read_bytes())


def packed_depth(path: Path, low: int, high: int) -> Array:
    """A colour PNG whose channels `low` and `high` (0 is red) are the two bytes of each value."""
    with reading(path), Image.open(path, formats=("PNG",)) as picture:
        check_size(*picture.size)
        channels = np.asarray(picture.convert("RGB"))
        return np.asarray(channels[..., high].astype(np.uint16) << 8 | channels[..., low])
