"""Frames from files, folders, recordings and sensors, each with its own calibration, unit and clock."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from handvox.errors import BadFrameError, BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.files import file_entries, picture_entries

LIVE_SOURCE = "realsense"


def is_live(source: str | Path) -> bool:
    return str(source) == LIVE_SOURCE and not Path(source).exists()


def open_source(
    source: str | Path,
    camera: Camera | None = None,
    *,
    fps: float | None = None,
    dtype: str = "uint16",
    topic: str | None = None,
    pictures: bool = False,
) -> Iterator[Entry]:
    """`camera` replaces the source's own. `fps` gives files timestamps, and `dtype` is that of raw files.

    With `pictures`, the source is a JPEG or PNG file, or a folder of them, for the `color` model.
    """
    path, suffix = Path(source), Path(source).suffix.lower()
    if fps is not None and not 0 < fps < 1e4:
        raise BadOptionError(f"fps must be a positive number, not {fps}")
    if pictures and (is_live(source) or path.exists()):
        if is_live(source) or suffix in (".bag", ".db3", ".mcap", ".mkv"):
            raise BadOptionError("the color model reads JPEG and PNG files, not recordings or sensors")
        return picture_entries(path, fps)
    if is_live(source):
        from handvox.frames.sources.realsense import realsense_frames

        frames = realsense_frames()
    elif not path.exists():
        raise BadFrameError(f"{path} does not exist")
    elif suffix in (".bag", ".db3", ".mcap") or (path / "metadata.yaml").is_file():
        from handvox.frames.sources.bags import bag_entries

        return bag_entries(path, camera, topic)
    elif suffix == ".mkv":
        from handvox.frames.sources.azure_kinect import mkv_frames

        frames = mkv_frames(path)
    else:
        return file_entries(path, camera, fps, dtype)
    return (Entry(frame.source or "", partial(replace, frame, camera=camera or frame.camera)) for frame in frames)


def read_frames(
    source: str | Path,
    camera: Camera | None = None,
    *,
    fps: float | None = None,
    dtype: str = "uint16",
    topic: str | None = None,
    pictures: bool = False,
) -> Iterator[Frame]:
    """The frames of a file, a folder, a recording, or "realsense", in order. A bad frame raises."""
    return (entry.load() for entry in open_source(source, camera, fps=fps, dtype=dtype, topic=topic, pictures=pictures))
