"""A folder of views in, and a training set for the `color` model out."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from handvox.bundles.bundle import Bundle, digest
from handvox.cli.console import tell
from handvox.cli.saving import save_cloud
from handvox.errors import BadDataError, BadOptionError
from handvox.estimator import HandEstimator
from handvox.frames.sources import read_frames
from handvox.frames.view import View
from handvox.options import Options
from handvox.system.files import is_taken, staged
from handvox.voxels.cube import Cube
from handvox_models.datasets.base import reading
from handvox_models.datasets.folder import LABELS
from handvox_models.datasets.pictures import read_picture
from handvox_models.fusion.fuse import Fused, fuse

_LAYOUT = "a subfolder for each camera, with camera.json, depth_NAME.png and, for training, color_NAME.jpg"
_MARKER = "fused.txt"


@dataclass(frozen=True, eq=False)
class _Shot:
    view: View
    picture: Path | None


def _instants(root: Path) -> dict[str, list[Path]]:
    """The depth files of each instant that two cameras or more saw."""
    files: dict[str, list[Path]] = {}
    for path in natsorted(root.glob("*/depth_*")):
        files.setdefault(path.stem.removeprefix("depth_"), []).append(path)
    if not (shared := {name: paths for name, paths in natsorted(files.items()) if len(paths) > 1}):
        raise BadDataError(f"{root} has no instant with two views; it needs {_LAYOUT}")
    return shared


def _shot(path: Path, estimator: HandEstimator) -> _Shot:
    stem, suffixes = "color_" + path.stem.removeprefix("depth_"), (".jpg", ".jpeg", ".png")
    picture = next((p for p in path.parent.iterdir() if p.stem == stem and p.suffix.lower() in suffixes), None)
    pixels = read_picture(picture) if picture else None
    with reading(path):
        (frame,) = read_frames(path)
        view = estimator.modality.job(replace(frame, color=pixels), None, Options(), 1).view
        if view.space != "world":
            raise BadDataError("its camera.json has no camera_to_world, which fusing needs")
    return _Shot(view, picture)


def _labels(shots: list[_Shot], fused: Fused, out: Path) -> Iterator[dict[str, Any]]:
    """Each picture, with the hand in its own camera's axes, turned to face it."""
    for shot in shots:
        if not (shot.picture and (beside := shot.view.beside)):
            continue
        joints_m = shot.view.from_space(fused.hand.joints_m)
        pixels = beside.project(joints_m)
        if ((pixels >= 0) & (pixels < beside.pixels.shape[1::-1])).all(1).mean() <= 0.5:
            continue
        name = Path(shot.picture.parent.name, shot.picture.name)
        (out / name.parent).mkdir(exist_ok=True)
        shutil.copyfile(shot.picture, out / name)
        axes = Cube.facing(joints_m.mean(0), 1).axes
        np.save(
            out / name.with_suffix(".npy"), ((shot.view.from_space(fused.points_m) - joints_m[0]) @ axes).astype("f4")
        )
        hand = {
            "side": "right" if fused.hand.is_right != shot.view.mirrored else "left",
            "joints": ((joints_m - joints_m[0]) @ axes).round(5).tolist(),
            "pixels": pixels.round(2).tolist(),
            "cloud": {"points": name.with_suffix(".npy").as_posix()},
        }
        yield {"source": name.as_posix(), "space": "wrist", "hands": [hand]}


def _marker(root: Path, out: Path) -> str:
    """It differs if the views were others, or if the labels have been corrected since."""
    views, labels = (
        digest(os.fsencode(root.resolve())),
        digest((out / LABELS).read_bytes() if (out / LABELS).is_file() else b""),
    )
    return f"Written by `handvox fuse`. The joints and parts are model-labelled.\nviews {views}\nlabels {labels}\n"


def fuse_folder(estimator: HandEstimator, root: Path, out: Path, count: int, overwrite: bool = False) -> None:
    if not estimator.config.layout.has_own_joints or estimator.bundle.takes_pictures:
        raise BadOptionError("fusing needs a depth model with handvox's own joints")
    instants, is_rerun = (
        _instants(root),
        (out / _MARKER).is_file() and (out / _MARKER).read_text() == _marker(root, out),
    )
    if is_taken(out, overwrite or is_rerun):
        raise BadOptionError(f"{out} holds other files or corrected labels; choose another --out, or give --overwrite")
    paired = estimator.bundle if estimator.bundle.color else replace(estimator.bundle, color=Bundle.open("color"))
    with staged(out, last=_MARKER) as stage:
        _write(HandEstimator(paired, estimator.backend.name), instants, stage, count)
        (stage / _MARKER).write_text(_marker(root, stage))


def _write(estimator: HandEstimator, instants: dict[str, list[Path]], out: Path, count: int) -> None:
    with (out / LABELS).open("w") as labels, (out / "hands.jsonl").open("w") as hands:
        for name, paths in instants.items():
            shots = [_shot(path, estimator) for path in paths]
            if (fused := fuse(estimator, [shot.view for shot in shots], count)) is None:
                tell(f"{name}: no hand")
                continue
            save_cloud(out / f"{name}.ply", fused.points_m, fused.parts)
            side, apart_mm = "right" if fused.hand.is_right else "left", round(fused.disagreement_mm, 1)
            line = {
                "instant": name,
                "side": side,
                "joints": fused.hand.joints_m.round(5).tolist(),
                "views_apart_mm": apart_mm,
            }
            hands.write(json.dumps(line) + "\n")
            labels.writelines(json.dumps(each) + "\n" for each in _labels(shots, fused, out))
            tell(
                f"{name}: a {side} hand of {len(fused.points_m)} points; its {len(shots)} views are {apart_mm} mm apart"
            )
