"""Opens a source as the flags say."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from handvox.cli.flags import Reading
from handvox.errors import BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics, of_field_of_view, of_file
from handvox.frames.sources import open_source
from handvox.frames.sources.entry import Entry


@lru_cache(maxsize=1)  # each of a wildcard's files asks
def _intrinsics(reading: Reading) -> Intrinsics | None:
    if reading.camera and reading.fov is not None:
        raise BadOptionError("give --camera or --fov, not both")
    if reading.fov is not None:
        return of_field_of_view(reading.fov)
    return of_file(reading.camera) if reading.camera else None


def entries(
    source: Path, reading: Reading, *, pictures: bool = False, full_names: bool = False, first_index: int = 0
) -> Iterator[Entry]:
    """With `full_names`, each frame is named by its path, which tells those of several sources apart."""
    opened = open_source(
        source,
        _intrinsics(reading),
        fps=reading.fps,
        first_index=first_index,
        dtype=reading.dtype,
        topic=reading.topic,
        pictures=pictures,
    )
    folder = source if source.is_dir() else source.parent
    named = ((str(folder / entry.name) if full_names else entry.name, entry) for entry in opened)
    return (Entry(name, partial(_load, entry, name, reading.depth_unit)) for name, entry in named)


def _load(entry: Entry, name: str, depth_unit: float | None) -> Frame:
    frame = entry.load()
    camera = frame.camera if depth_unit is None or frame.camera is None else _with_unit(frame.camera, depth_unit)
    return replace(frame, source=name, camera=camera)


@lru_cache(maxsize=1)
def _with_unit(camera: Camera, depth_unit: float) -> Camera:
    return replace(camera, depth_unit=depth_unit)
