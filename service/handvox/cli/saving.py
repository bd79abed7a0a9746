"""Writes results in the format that `--out` names, and `estimate`'s overlays, meshes and clouds."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from PIL import Image

from handvox.cli.flags import MeshFormat
from handvox.cli.output_files import check_replaceable, whole_file
from handvox.cli.summary import print_summary
from handvox.drawing.overlays import in_palette
from handvox.errors import BadOptionError
from handvox.frames.sources.folders import OVERLAY_ENDING, is_saved_arrays
from handvox.hand.cloud import PART_COLOURS
from handvox.hand.layout import Layout
from handvox.hand.openxr import AXIS_SIGNS
from handvox.hand.topology import Topology, topology_of
from handvox.numerics.arrays import Array, Floats
from handvox.options import Axes, Options
from handvox.result import Hand, Result
from handvox.writers import Writer, animation, arrays, lines, table

_GATHERED = {".npz": arrays.Arrays, ".glb": animation.Animation}  # they are written at the end
_NOT_WRITTEN = (
    ".7z", ".abc", ".arrow", ".avi", ".bag", ".blend", ".bvh", ".bz2", ".c3d", ".dae", ".db", ".fbx", ".feather",
    ".gif", ".gltf", ".gz", ".h5", ".hdf5", ".html", ".jpeg", ".jpg", ".mat", ".mcap", ".mkv", ".mov", ".mp4", ".npy",
    ".obj", ".ods", ".parquet", ".pcd", ".pdf", ".pickle", ".pkl", ".ply", ".png", ".pt", ".sqlite", ".stl", ".tar",
    ".trc", ".tsv", ".usd", ".usda", ".usdc", ".usdz", ".webm", ".xls", ".xlsx", ".xml", ".xz", ".yaml", ".yml", ".zip",
    ".zst",
)  # fmt: skip


def options_for(out: Path | None, options: Options) -> Options:
    """What to ask of the model, for results that go to `out`."""
    suffix = out.suffix.lower() if out else ""
    if suffix == ".csv" and (options.mesh or options.cloud or options.occupancy):
        raise BadOptionError("a table has no room for --mesh, --cloud or --occupancy; write an .npz, which holds them")
    return replace(options, openxr=True) if suffix == ".glb" else options


def _holds_results(path: Path) -> bool:
    with path.open("rb") as old:
        start = old.read(100)
    is_animation = start.startswith(b"glTF") and animation.GENERATOR.encode() in start
    return start.startswith((*lines.OPENINGS, table.OPENING)) or is_animation or is_saved_arrays(path)


@contextmanager
def results_to(
    out: Path | None, overwrite: bool, options: Options, topology: Topology, *, endless: bool = False
) -> Iterator[Callable[[Result], None]]:
    """A function that takes each result, for the format that the extension of `out` names.

    `options` are those that `options_for` gave, and `topology` is the model's, in their axes. With no `out`, results go
    to standard output: JSON, or a summary on a terminal. An `endless` stream is whole whenever it stops, and a new file
    of its lines or rows grows as it runs.
    """
    if out is None or str(out) == "-":
        yield print_summary if out is None and sys.stdout.isatty() else lines.Lines(sys.stdout.buffer).write
        return
    suffix, stop, has_frames = out.suffix.lower(), None, False
    if not overwrite:
        check_replaceable(out, "--out", _holds_results)
    if suffix in _NOT_WRITTEN:
        raise BadOptionError(f"--out writes .jsonl, .csv, .npz or .glb, not {suffix}; --overlay writes .mp4")
    with whole_file(out, followed=endless and suffix not in _GATHERED) as file, ExitStack() as stack:
        writer: Writer
        if suffix in _GATHERED:
            writer = _GATHERED[suffix](file, options, topology, stack.enter_context(TemporaryFile(dir=out.parent)))
        else:
            writer = table.Table(file, options, topology) if suffix == ".csv" else lines.Lines(file)

        def write(result: Result) -> None:
            nonlocal has_frames
            writer.write(result)
            has_frames = True

        try:
            yield write
        except BaseException as error:
            if not (endless and has_frames) or isinstance(error, OSError):  # such as a full disk
                raise
            stop = error
        writer.finish()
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


def save_overlay(folder: Path, stem: str, picture: Image.Image, on_color: bool) -> None:
    (picture if on_color else in_palette(picture)).save(folder / f"{stem}{OVERLAY_ENDING}", compress_level=1)


def save_meshes(folder: Path, stem: str, result: Result, axes: Axes, layout: Layout, mesh_format: MeshFormat) -> None:
    import trimesh

    stored: Axes = "openxr" if mesh_format == "glb" else axes  # glTF fixes its axes: y is up
    for index, hand in enumerate(result.hands):
        assert hand.vertices is not None
        vertices = hand.vertices * AXIS_SIGNS[axes] * AXIS_SIGNS[stored]
        mesh = trimesh.Trimesh(vertices, topology_of(layout, stored).side(hand.side).faces, process=False)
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
