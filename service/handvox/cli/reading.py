"""Opens a source as the flags say."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path

from handvox.cli.console import tell
from handvox.cli.flags import Reading
from handvox.errors import BadFrameError, BadOptionError, HandvoxError
from handvox.frames.camera import Camera, CameraFile, same_shape
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics, of_field_of_view
from handvox.frames.sources import is_live, open_source
from handvox.frames.sources.contents import holds_only_pictures
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.pairing import UnmatchedColorError

_FIRST_FRAMES = 30  # a recording's colour may start after its depth


@lru_cache(maxsize=1)  # each of a wildcard's files asks
def _intrinsics(reading: Reading) -> Intrinsics | None:
    if reading.camera and reading.fov is not None:
        raise BadOptionError("give --camera or --fov, not both")
    if reading.fov is not None:
        return of_field_of_view(reading.fov)
    return CameraFile(reading.camera) if reading.camera else None


def default_model(source: Path, reading: Reading) -> str:
    """The model for what a source holds: depth, rgbd or color. Colour that cannot be matched to its depth is left."""
    has_camera = any(flag is not None for flag in (reading.camera, reading.fov, reading.depth_unit))
    if holds_only_pictures(source, has_camera):
        return "color"
    if is_live(source):
        from handvox.frames.sources.realsense import has_color

        return "rgbd" if has_color() else "depth"
    try:
        for entry in islice(entries(source, reading, color=True), _FIRST_FRAMES):
            if entry.has_color and _colors_match(entry):
                return "rgbd"
    except UnmatchedColorError as error:
        _tell_once(f"Reading depth without its colour: {error}")
    except HandvoxError:
        pass  # what is wrong with the depth is said when it is read
    return "depth"


def _colors_match(entry: Entry) -> bool:
    """False for a bad frame, which says nothing about the others."""
    try:
        frame = entry.load()
    except BadFrameError:
        return False
    assert frame.color is not None
    own, size = frame.camera and frame.camera.color, (frame.color.shape[1], len(frame.color))
    width, height = (own.width, own.height) if own else frame.pixels.shape[::-1]
    if not same_shape((width, height), size):
        other = "their camera" if own else "the depth"
        raise UnmatchedColorError(
            f"the pictures are {size[0]}x{size[1]} and {other} is {width}x{height}; "
            "give the camera file a color with their intrinsics and pose, as docs/cameras.md shows"
        )
    return True


_tell_once = cache(tell)  # each of a wildcard's files asks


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
