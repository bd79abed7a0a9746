"""MVHand (Yu et al., 2021): four calibrated RGB-D views, whose masked depth gives measured clouds."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from handvox.frames.array_files import decode_npy
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Dataset, Truth, leave_one_out, needed, reading
from handvox_models.datasets.images import packed_depth
from handvox_models.datasets.layouts import own_skeleton
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.msra import ORDER
from handvox_models.datasets.pickles import load_pickle
from handvox_models.datasets.pictures import Photo, in_camera, read_picture
from handvox_models.fusion.clouds import cleaned

PINHOLES = (
    Pinhole(619.598, 619.116, 325.345, 245.441),
    Pinhole(615.85, 615.477, 316.062, 247.156),
    Pinhole(619.475, 619.189, 313.715, 223.921),
    Pinhole(615.665, 615.09, 306.514, 240.344),
)
_TITLE, _CLOUD_POINTS, _NEAR_A_JOINT_M = "MVHand", 1038, 0.05


def mvhand(root: Path, split: str, _: Mano | None) -> Dataset[Photo]:
    """Plain `train` and `test` leave out the last sequence."""
    sequences = sorted(path.parent.name for path in root.glob("*/calib.pkl"))
    split, names = leave_one_out(_TITLE, split, sequences, default=-1)
    joints_m, poses = {}, {}
    for name in names:
        path = needed(root / name / "mlresults" / f"{name}-joints.npy", _TITLE)
        with reading(path):
            joints_m[name] = decode_npy(path.read_bytes()).reshape(-1, 21, 4)[:, ORDER, :3].astype(float) / 1000
        calibration = load_pickle(root / name / "calib.pkl")
        with reading(root / name / "calib.pkl"):  # the views are in order of serial number
            poses_mm = np.reshape([calibration[serial] for serial in sorted(calibration)], (4, 4, 4))
            poses[name] = poses_mm[:, :3] * (1, 1, 1, 0.001)
    rows = [(name, number) for name in joints_m for number in range(len(joints_m[name]))]

    @lru_cache(maxsize=1)
    def cloud(name: str, number: int) -> Floats:
        clouds = []
        for view, (pinhole, pose) in enumerate(zip(PINHOLES, poses[name], strict=True)):
            z_m = packed_depth(root / name / f"depth/{number:05}_{view}.png", 2, 1) / 1000
            rows, columns = np.nonzero(
                (z_m > 0) & (read_picture(root / name / f"mask/{number:05}_{view}.jpg")[..., 0] > 127)
            )
            clouds.append(pinhole.unproject(columns, rows, z_m[rows, columns])[::4] @ pose[:, :3].T + pose[:, 3])
        points_m = np.concatenate(clouds)
        near = np.linalg.norm(points_m[:, None] - joints_m[name][number], axis=-1).min(1) < _NEAR_A_JOINT_M
        return cleaned(points_m[near], _CLOUD_POINTS)

    def read(index: int) -> Photo:
        (name, number), view = rows[index // 4], index % 4
        picture, pose = f"{name}/rgb/{number:05}_{view}.jpg", poses[name][view]
        with reading(picture):
            own_m, points_m = (
                (each - pose[:, 3]) @ pose[:, :3] for each in (joints_m[name][number], cloud(name, number))
            )
            return Photo(
                picture, read_picture(root / picture), [in_camera(Truth(own_m, True), PINHOLES[view], points_m)]
            )

    return Dataset(_TITLE, split, own_skeleton(), 4 * len(rows), read, pictures=True)
