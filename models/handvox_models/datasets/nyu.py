"""NYU (Tompson et al.): the first camera, and the 14 joints that are scored."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from handvox.errors import BadDataError
from handvox.frames.camera import Camera
from handvox.frames.pinhole import Pinhole
from handvox_models.datasets.base import Dataset, Example, Truth, choose_split, depth_image, needed, reading
from handvox_models.datasets.images import packed_depth
from handvox_models.datasets.layouts import skeleton, typical
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.submissions import as_uvd, uvd_lines

PINHOLE = Pinhole(588.036865, 587.075073, 320, 240)
ORDER = np.array([32, 30, 31, 27, 25, 24, 21, 18, 15, 12, 9, 6, 3, 0])  # of its 36
_TITLE = "NYU"
_PARENTS = {"palm": None, "wrist_a": "palm", "wrist_b": "palm", "thumb_base": "palm", "thumb_middle": "thumb_base"}
_PARENTS["thumb_tip"] = "thumb_middle"
for _finger in ("index", "middle", "ring", "pinky"):
    _PARENTS |= {f"{_finger}_middle": "palm", f"{_finger}_tip": f"{_finger}_middle"}


def nyu(root: Path, split: str, _: Mano | None) -> Dataset[Example]:
    folder = root / choose_split(_TITLE, split, ("train", "test"))
    path = needed(folder / "joint_data.mat", _TITLE)
    with reading(path):
        try:
            joints_m = loadmat(path, variable_names=["joint_xyz"])["joint_xyz"][0][:, ORDER] * (0.001, -0.001, 0.001)
        except MatReadError as error:
            raise BadDataError(str(error)) from None

    def hands(index: int) -> list[Truth]:
        with reading(f"{path} frame {index + 1}"):
            return [Truth(joints_m[index], True)]

    def read(index: int) -> Example:
        name = f"depth_1_{index + 1:07}.png"
        return Example(name, depth_image(packed_depth(folder / name, 2, 1), Camera(**vars(PINHOLE))), hands(index))

    layout = typical(skeleton(_PARENTS, ("wrist_a", "palm")), len(joints_m), hands)
    submit = partial(uvd_lines, partial(as_uvd, PINHOLE, ORDER.argsort()), len(ORDER))
    return Dataset(_TITLE, split, layout, len(joints_m), read, submit=submit)
