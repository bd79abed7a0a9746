"""handvox's own format: frames, their camera, and `labels.jsonl` in the form that `handvox estimate` writes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np

from handvox.errors import BadDataError, BadOptionError
from handvox.frames.array_files import decode_npy
from handvox.frames.sources import read_frames
from handvox.frames.view import View
from handvox.hand.layout import Layout, own_layout
from handvox.hand.openxr import AXIS_SIGNS
from handvox.hand.skeleton import JOINT_COUNT
from handvox.numerics.arrays import Array, Floats, Integers
from handvox.options import Axes, Side, check_choice
from handvox_models.datasets.base import Dataset, Example, Truth, reading
from handvox_models.datasets.layouts import own_skeleton, skeleton, typical
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.pictures import Photo, PicturedHand, read_picture

LABELS, SKELETON = "labels.jsonl", "skeleton.json"
_TITLE, _A_LINE = "handvox", "each line must be one JSON object, with nothing around or between them"


class Labels:
    """The lines of a labels file. Only where each starts is kept, so a file of any length takes little memory."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / LABELS
        with reading(self._path):
            self._starts = np.fromiter(self._line_starts(), np.dtype((np.int64, 2)))

    def _line_starts(self) -> Iterator[tuple[int, int]]:
        with self._path.open("rb") as file:
            if b"\0" in file.peek(4)[:4]:
                raise BadDataError("it is UTF-16; save it as UTF-8")
            start = 0
            for number, line in enumerate(file, 1):
                if line.strip(b"\xef\xbb\xbf \t\r\n") and b'"error":' not in line:
                    yield number, start
                start += len(line)

    def __len__(self) -> int:
        return len(self._starts)

    def place(self, index: int) -> str:
        return f"{self._path} line {self._starts[index, 0]}"

    def line(self, index: int) -> Any:
        with self._path.open("rb") as file:
            file.seek(self._starts[index, 1])
            try:
                line = json.loads(file.readline())
            except json.JSONDecodeError as error:
                raise BadDataError(f"{_A_LINE} ({error.msg}, at column {error.colno})") from None
        if not isinstance(line, dict):
            raise BadDataError(_A_LINE)
        check_choice("space", line.get("space", "camera"), Literal["camera", "world", "wrist"])
        check_choice("axes", line.get("axes", "opencv"), Axes)
        return line

    def file(self, name: str) -> Path:
        relative = PureWindowsPath(name)
        if relative.anchor or ".." in relative.parts:
            raise BadDataError(f"{name!r:.80} must be a path inside the folder, such as frames/0001.png")
        return self.folder.joinpath(*relative.parts)

    def points(self, value: Any, name: str, count: int | None, line: Any) -> Floats:
        """An array that is written out, or the name of a .npy file; from its line's axes to OpenCV's."""
        given = decode_npy(self.file(value).read_bytes()) if isinstance(value, str) else value
        points = np.array(given, float)
        if points.shape != (count or len(points), 3):
            raise BadDataError(f"{name} must be {count or 'some'} points of x, y and z, not {points.shape}")
        if not np.isfinite(points).all():
            raise BadDataError(f"{name} has a missing or infinite number; leave out a hand that is not wholly labelled")
        points *= AXIS_SIGNS[line.get("axes", "opencv")]
        return points


def split_folder(root: Path, split: str) -> tuple[Path, str]:
    """A folder with labels of its own is one split. Otherwise each subfolder is one."""
    if (root / LABELS).is_file():
        if split not in ("train", "test", "all"):
            raise BadOptionError(f"{root} has no splits; leave out --split")
        return root, "all"
    splits = sorted(path.parent.name for path in root.glob(f"*/{LABELS}"))
    if split not in splits:
        raise BadOptionError(f"{root} has the splits {', '.join(splits)}, not {split!r:.40}")
    return root / split, split


def _faces(value: Any) -> Integers:
    faces: Array = np.array(value)
    if faces.dtype.kind != "i" or faces.ndim != 2 or faces.shape[1] != 3 or faces.min() < 0:
        raise BadDataError("faces must be triples of vertex numbers, counted from 0")
    return faces.astype(np.int32)


def _declared(path: Path) -> tuple[Layout, Integers | None]:
    with reading(path):
        given = json.loads(path.read_bytes())
        if unknown := given.keys() - {"joints", "upright", "faces"} if isinstance(given, dict) else {"a list"}:
            raise BadDataError(f"it may have joints, upright and faces, not {min(unknown)}")
        faces = _faces(given["faces"]) if "faces" in given else None
        if "joints" not in given:
            return own_skeleton(), faces
        parents, upright = given["joints"], tuple(given["upright"])
        if not isinstance(parents, dict) or len(parents) < 3 or next(iter(parents.values())) is not None:
            raise BadDataError("joints must give each of 3 or more names its parent's, the root first, with null")
        if len(set(upright)) != 2 or not {*upright, *parents.values()} <= {None, *parents}:
            raise BadDataError("upright must be two names, and these and each parent must be among the joints")
        return skeleton(parents, upright), faces


def _pictures(labels: Labels, split: str) -> Dataset[Photo]:
    def hand(given: Any, line: Any) -> PicturedHand:
        check_choice("side", given["side"], Side)
        truth = Truth(labels.points(given["joints"], "joints", JOINT_COUNT, line), given["side"] == "right")
        pixels = np.array(given["pixels"], float)
        if pixels.shape != (JOINT_COUNT, 2) or not np.isfinite(pixels).all() or np.ptp(pixels, axis=0).max() < 4:
            raise BadDataError(f"pixels must be {JOINT_COUNT} finite pairs of column and row, in pixels")
        return PicturedHand(
            truth, pixels, labels.points(given["cloud"]["points"], "cloud", None, line) if "cloud" in given else None
        )

    def read(index: int) -> Photo:
        with reading(labels.place(index)):
            line = labels.line(index)
            return Photo(
                line["source"], read_picture(labels.file(line["source"])), [hand(each, line) for each in line["hands"]]
            )

    return Dataset(_TITLE, split, own_skeleton(), len(labels), read, pictures=True)


def own_folder(root: Path, split: str, _: Mano | None) -> Dataset[Any]:
    folder, split = split_folder(root, split)
    labels = Labels(folder)
    with reading(labels.place(0) if len(labels) else folder / LABELS):
        if len(labels) and labels.line(0).get("space") == "wrist":
            return _pictures(labels, split)
    declared = next(filter(Path.is_file, (folder / SKELETON, root / SKELETON)), None)
    layout, faces = _declared(declared) if declared else (own_skeleton(), None)
    mesh = own_layout().faces if faces is None and layout.has_own_joints else faces

    def truth(hand: Any, view: View, line: Any) -> Truth:
        check_choice("side", hand["side"], Side)
        joints_m = view.from_space(labels.points(hand["joints"], "joints", len(layout.joint_names), line))
        vertices_m = None
        if mesh is not None and hand.get("vertices") is not None:
            vertices_m = view.from_space(labels.points(hand["vertices"], "vertices", int(mesh.max()) + 1, line))
        if joints_m[:, 2].mean() <= 0:
            raise BadDataError("its hand is behind the camera; give x right, y down and z forward")
        return Truth(joints_m, (hand["side"] == "right") != view.mirrored, vertices_m)

    def read(index: int) -> Example:
        with reading(labels.place(index)):
            line = labels.line(index)
            (frame,) = read_frames(labels.file(line["source"]))
            camera = frame.camera_for(None)
            if line.get("space", "camera") == "camera":
                camera = replace(camera, camera_to_world=None)
            view = View.of(frame, camera)
            return Example(line["source"], view.depth, [truth(hand, view, line) for hand in line["hands"]])

    first = next((hand for index in range(len(labels)) for hand in read(index).hands), None)
    if first is None:
        raise BadDataError(f"{folder / LABELS} labels no hands")
    if declared:
        layout = typical(layout, len(labels), lambda index: read(index).hands, mesh)
    elif first.vertices_m is not None:
        layout = own_layout()
    return Dataset(_TITLE, split, layout, len(labels), read, own_convention=not declared)
