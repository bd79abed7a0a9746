"""Opens a source as the flags say."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from handvox.cli.console import tell
from handvox.cli.flags import Reading
from handvox.errors import BadOptionError, HandvoxError
from handvox.frames.camera import Camera, CameraFile, same_shape
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics, of_field_of_view
from handvox.frames.sources import is_live, open_source
from handvox.frames.sources.contents import holds_only_pictures
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.pairing import UnmatchedColorError

_FIRST_FRAMES = 30  # a recording's colour may start after its depth
_FIRST_PICTURES = 3  # and one may be broken
_tell_once = lru_cache(maxsize=16)(tell)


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
    with suppress(HandvoxError):  # what is wrong with the depth is said when it is read
        first = islice(entries(source, reading, color=True, color_optional=True), _FIRST_FRAMES)
        for entry in islice((entry for entry in first if entry.load_depth), _FIRST_PICTURES):
            with suppress(HandvoxError):
                if entry.load().color is not None:
                    return "rgbd"
    return "depth"


def entries(
    source: Path,
    reading: Reading,
    *,
    pictures: bool = False,
    color: bool = False,
    color_optional: bool = False,
    full_names: bool = False,
    first_index: int = 0,
) -> Iterator[Entry]:
    """`pictures` is for a model that reads colour alone, and `color` for one that reads it with depth.

    With `color_optional`, a picture that cannot be used is left with a note, where its frame would be refused. With
    `full_names`, each frame is named by its path, which tells those of several sources apart.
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

    def named(entry: Entry) -> Entry:
        name = str(folder / entry.name) if full_names else entry.name
        load = partial(_with_usable_color, entry) if color_optional and entry.load_depth else entry.load
        return replace(entry, name=name, load=partial(_load, load, name, reading.depth_unit))

    return map(named, opened)


def _with_usable_color(entry: Entry) -> Frame:
    assert entry.load_depth
    try:
        return _matching(entry.load())
    except HandvoxError as error:
        frame = entry.load_depth()
        which = "depth" if isinstance(error, UnmatchedColorError) else entry.name
        _tell_once(f"Reading {which} without its colour: {error}")
        return frame


def _matching(frame: Frame) -> Frame:
    """The frame, if its picture has the shape that its camera expects."""
    assert frame.color is not None
    own, size = frame.camera and frame.camera.color, (frame.color.shape[1], len(frame.color))
    width, height = (own.width, own.height) if own else frame.pixels.shape[::-1]
    if not same_shape((width, height), size):
        other = "their camera" if own else "the depth"
        raise UnmatchedColorError(
            f"the pictures are {size[0]}x{size[1]} and {other} is {width}x{height}; "
            "give the camera file a color with their intrinsics and pose, as docs/cameras.md shows"
        )
    return frame


def _load(load: Callable[[], Frame], name: str, depth_unit: float | None) -> Frame:
    frame = load()
    camera = frame.camera if depth_unit is None or frame.camera is None else _with_unit(frame.camera, depth_unit)
    return replace(frame, source=name, camera=camera)


@lru_cache(maxsize=1)
def _with_unit(camera: Camera, depth_unit: float) -> Camera:
    return replace(camera, depth_unit=depth_unit)
