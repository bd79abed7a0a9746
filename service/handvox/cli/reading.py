"""Opens a source as the flags say."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from handvox.cli.flags import Reading
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.sources import open_source
from handvox.frames.sources.entry import Entry


def entries(source: Path, reading: Reading, *, pictures: bool = False, full_names: bool = False) -> Iterator[Entry]:
    """With `full_names`, each frame is named by its path, which tells those of several sources apart."""
    camera = Camera.load(reading.camera) if reading.camera else None
    opened = open_source(source, camera, fps=reading.fps, dtype=reading.dtype, topic=reading.topic, pictures=pictures)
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
