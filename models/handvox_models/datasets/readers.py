"""Readers of labelled frames: the public data sets, in the layouts that they come in, and handvox's own format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from handvox.errors import BadDataError, BadOptionError
from handvox_models.datasets.base import Dataset
from handvox_models.datasets.color_sets import freihand, rhd, stb, youtube3d
from handvox_models.datasets.folder import LABELS, own_folder
from handvox_models.datasets.hands_challenge import hands17, hands19
from handvox_models.datasets.ho3d import ho3d
from handvox_models.datasets.icvl import icvl
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.msra import msra
from handvox_models.datasets.mvhand import mvhand
from handvox_models.datasets.nyu import nyu

# Each reader, and the files that give its folder away.
_READERS: dict[str, tuple[Callable[[Path, str, Mano | None], Dataset[Any]], list[str]]] = {
    "handvox's own": (own_folder, [LABELS, f"*/{LABELS}"]),
    "HANDS17": (hands17, ["training/Training_Annotation.txt", "frame/BoundingBox.txt"]),
    "HANDS19": (hands19, ["Task1/*_bbs.txt", "*_bbs.txt"]),
    "HO-3D": (ho3d, ["train/*/meta", "evaluation/*/meta"]),
    "NYU": (nyu, ["train/joint_data.mat", "test/joint_data.mat"]),
    "ICVL": (icvl, ["Training/labels.txt", "Testing/test_seq_1.txt"]),
    "MSRA": (msra, ["P[0-8]/*/joint.txt"]),
    "FreiHAND": (freihand, ["training_K.json", "evaluation_K.json"]),
    "RHD": (rhd, ["training/anno_training.pickle", "evaluation/anno_evaluation.pickle"]),
    "STB": (stb, ["labels/B*_SK.mat"]),
    "YouTube3D": (youtube3d, ["youtube_*.json"]),
    "MVHand": (mvhand, ["*/calib.pkl"]),
}


def open_dataset(root: Path, split: str, mano: Path | None = None) -> Dataset[Any]:
    """`mano` is the user's MANO_RIGHT.pkl, for the meshes of HANDS19 and HO-3D and the joints of YouTube3D."""
    if not root.is_dir():
        raise BadDataError(f"{root} is not a folder")
    for title, (reader, signs) in _READERS.items():
        if any(any(root.glob(sign)) for sign in signs):
            if mano and reader not in (hands19, ho3d, youtube3d):
                raise BadOptionError(
                    f"--mano goes with HANDS19, HO-3D and YouTube3D, and {root} is a folder of {title} kind"
                )
            return reader(root, split, Mano.load(mano) if mano else None)
    expected = "; ".join(f"{signs[0]} ({title})" for title, (_, signs) in _READERS.items())
    raise BadDataError(f"{root} is not the top folder of a data set that handvox reads. Expected one of: {expected}")
