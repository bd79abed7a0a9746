"""Writes `estimate`'s lines, overlays and meshes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from handvox.cli.flags import MeshFormat
from handvox.drawing.overlays import in_palette, overlay
from handvox.errors import BadOptionError, HandvoxError
from handvox.frames.frame import Frame
from handvox.frames.sources.folders import OVERLAY_ENDING
from handvox.hand.cloud import PART_COLOURS
from handvox.hand.layout import Layout
from handvox.hand.topology import topology_of
from handvox.numerics.arrays import Array, Floats
from handvox.options import Axes
from handvox.result import Hand, Result
from handvox.system.files import staged


def _holds_results(path: Path) -> bool:
    """Labels start as results, and are then corrected."""
    with path.open("rb") as old:
        return path.name.lower() != "labels.jsonl" and old.read(9) in (b"", b'{"source"', b'{"model":')


@contextmanager
def lines_to(path: Path | None, overwrite: bool, *, endless: bool = False) -> Iterator[BinaryIO]:
    """Standard output, or a file. An earlier file stays until the new one is whole.

    An `endless` stream is whole whenever it stops. It writes a new file in place, so that it can be followed.
    """
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        return
    if path.is_file() and not (overwrite or _holds_results(path)):
        raise BadOptionError(
            f"{path} exists, and may be labels or other work; choose another --out, or give --overwrite"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_file() and (endless or path.exists()):  # or a pipe or a device
        with path.open("wb") as file:
            yield file
        return
    path, stop = path.resolve(), None
    with staged(path.parent) as stage, (stage / path.name).open("wb") as file:
        try:
            yield file
        except (KeyboardInterrupt, HandvoxError) as error:
            if not (endless and file.tell()):
                raise
            stop = error
    if stop:
        raise stop


class Stems:
    """A file stem for each frame, never the same one twice."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def __call__(self, source: str) -> str:
        name, is_recording, index = Path(source).name.rpartition("#")
        stem = f"{Path(name).stem}_{index:0>6}" if is_recording and index.isdigit() else Path(source).stem
        while (count := self._counts.get(stem.lower(), 0)) > 0:
            self._counts[stem.lower()] += 1
            stem = f"{stem}-{count + 1}"
        self._counts[stem.lower()] = 1
        return stem


def save_overlay(folder: Path, stem: str, frame: Frame, result: Result, axes: Axes, layout: Layout) -> None:
    drawn = overlay(frame, None, result.hands, axes, layout)
    (drawn if frame.depth is None else in_palette(drawn)).save(folder / f"{stem}{OVERLAY_ENDING}", compress_level=1)


def save_meshes(folder: Path, stem: str, result: Result, axes: Axes, layout: Layout, mesh_format: MeshFormat) -> None:
    import trimesh

    for index, hand in enumerate(result.hands):
        mesh = trimesh.Trimesh(hand.vertices, topology_of(layout, axes).side(hand.side).faces, process=False)
        mesh.export(folder / f"{_hand_stem(stem, index, hand)}.{mesh_format}")


def save_cloud(path: Path, points_m: Floats, parts: Array) -> None:
    """A PLY whose points have their parts' colours."""
    import trimesh

    trimesh.PointCloud(points_m, np.array(PART_COLOURS, np.uint8)[parts]).export(path)


def save_clouds(folder: Path, stem: str, result: Result) -> None:
    for index, hand in enumerate(result.hands):
        assert hand.cloud
        save_cloud(folder / f"{_hand_stem(stem, index, hand)}_cloud.ply", hand.cloud.points, hand.cloud.parts)


def _hand_stem(stem: str, index: int, hand: Hand) -> str:
    return f"{stem}_{index if hand.id is None else hand.id}_{hand.side}"
