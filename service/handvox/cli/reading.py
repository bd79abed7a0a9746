"""Opens a source as the flags say."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from handvox.cli.flags import Reading
from handvox.errors import BadOptionError, HandvoxError
from handvox.frames.camera import Camera, same_shape
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics, of_field_of_view, of_file
from handvox.frames.sources import is_live, open_source
from handvox.frames.sources.contents import holds_only_pictures
from handvox.frames.sources.entry import Entry

_FIRST_FRAMES = 30  # a recording's colour may start after its depth


@lru_cache(maxsize=1)  # each of a wildcard's files asks
def _intrinsics(reading: Reading) -> Intrinsics | None:
    if reading.camera and reading.fov is not None:
        raise BadOptionError("give --camera or --fov, not both")
    if reading.fov is not None:
        return of_field_of_view(reading.fov)
    return of_file(reading.camera) if reading.camera else None


def default_model(source: Path, reading: Reading) -> str:
    """The model for what a source holds: depth, rgbd or color. Colour that cannot be matched to its depth is left."""
    has_camera = any(flag is not None for flag in (reading.camera, reading.fov, reading.depth_unit))
    if holds_only_pictures(source, has_camera):
        return "color"
    if is_live(source):
        return "depth"
    with suppress(HandvoxError):  # what is wrong with the depth is said when it is read
        for entry in islice(entries(source, reading, color=True), _FIRST_FRAMES):
            if entry.has_color:
                return "rgbd" if _colors_match(entry.load()) else "depth"
    return "depth"


def _colors_match(frame: Frame) -> bool:
    assert frame.color is not None
    own = frame.camera and frame.camera.color
    size = (own.width, own.height) if own else (frame.pixels.shape[1], len(frame.pixels))
    return same_shape(size, (frame.color.shape[1], len(frame.color)))


def entries(
    source: Path,
    reading: Reading,
    *,
    pictures: bool = False,
    color: bool = False,
    full_names: bool = False,
    first_index: int = 0,
) -> Iterator[Entry]:
    """`pictures` is for a model that reads colour alone, and `color` for one that reads it with depth.

    With `full_names`, each frame is named by its path, which tells those of several sources apart.
    """
    opened = open_source(
        source,
        _intrinsics(reading),
        fps=reading.fps,
        first_index=first_index,
        dtype=reading.dtype,
        topic=reading.topic,
        pictures=pictures,
        color=color,
    )
    folder = source if source.is_dir() else source.parent
    named = ((str(folder / entry.name) if full_names else entry.name, entry) for entry in opened)
    return (Entry(name, partial(_load, entry, name, reading.depth_unit), entry.has_color) for name, entry in named)


def _load(entry: Entry, name: str, depth_unit: float | None) -> Frame:
    frame = entry.load()
    camera = frame.camera if depth_unit is None or frame.camera is None else _with_unit(frame.camera, depth_unit)
    return replace(frame, source=name, camera=camera)


@lru_cache(maxsize=1)
def _with_unit(camera: Camera, depth_unit: float) -> Camera:
    return replace(camera, depth_unit=depth_unit)
