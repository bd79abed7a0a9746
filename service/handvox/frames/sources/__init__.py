"""Frames from files, folders, recordings and sensors, each with its own calibration, unit and clock."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

from handvox.errors import BadFrameError, BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.camera_fields import Size
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.files import file_entries, picture_entries
from handvox.frames.sources.folders import RECORDINGS, is_ros2_bag, recordings_in, videos_in
from handvox.frames.sources.videos import video_frames

_LIVE = re.compile(r"realsense|webcam(:[0-9]{1,4})?")


def is_live(source: str | Path) -> bool:
    return bool(_LIVE.fullmatch(str(source))) and not Path(source).exists()


def is_webcam(source: str | Path) -> bool:
    return str(source).startswith("webcam") and is_live(source)


def _entries(frames: Iterator[Frame], intrinsics: Intrinsics | None = None) -> Iterator[Entry]:
    """`intrinsics` replace the frames' own camera, but not a colour camera that they lack."""

    @lru_cache(maxsize=1)
    def camera(own: Camera | None, size: Size) -> Camera | None:
        if intrinsics is None:
            return own
        return replace(given := intrinsics(size), color=given.color or (own.color if own else None))

    for frame in frames:
        size = frame.pixels.shape[1], len(frame.pixels)
        yield Entry(frame.source or "", partial(replace, frame, camera=camera(frame.camera, size)))


def _open_pictures(path: Path, fps: float | None, first_index: int) -> Iterator[Entry]:
    if is_webcam(path):
        from handvox.frames.sources.webcam import webcam_frames

        return _entries(webcam_frames(int(str(path).partition(":")[2] or 0), str(path)))
    if videos := videos_in(path):
        return _entries(chain.from_iterable(map(video_frames, videos)))
    if is_live(path) or path.suffix.lower() in RECORDINGS:
        raise BadOptionError("the color model reads pictures and videos, not bags or depth sensors")
    return picture_entries(path, fps, first_index)


def open_source(
    source: str | Path,
    intrinsics: Intrinsics | None = None,
    *,
    fps: float | None = None,
    first_index: int = 0,
    dtype: str = "uint16",
    topic: str | None = None,
    pictures: bool = False,
    color: bool = False,
) -> Iterator[Entry]:
    """`intrinsics` replace the source's own. `fps` gives files timestamps, counted from `first_index`.

    `dtype` is that of raw files. With `pictures`, the source is a picture, a folder of them, a video or a webcam.
    With `color`, depth comes with its picture where it has one.
    """
    path, suffix = Path(source), Path(source).suffix.lower()
    if fps is not None and not 0 < fps < 1e4:
        raise BadOptionError(f"fps must be a positive number, not {fps}")
    if not (is_live(source) or path.exists()):
        raise BadFrameError(f"{path} does not exist")
    if pictures:
        return _open_pictures(path, fps, first_index)
    if is_webcam(source):
        raise BadOptionError("a webcam gives no depth; use the color model")
    if is_live(source):
        from handvox.frames.sources.realsense import realsense_frames

        return _entries(realsense_frames(color=color), intrinsics)
    if suffix == ".mkv":
        from handvox.frames.sources.azure_kinect import mkv_entries

        return mkv_entries(path, intrinsics, color)
    if (suffix in RECORDINGS and path.is_file()) or is_ros2_bag(path):
        from handvox.frames.sources.bags import bag_entries

        return bag_entries(path, intrinsics, topic, color)
    recordings = recordings_in(path)
    files = file_entries(path, intrinsics, fps, first_index, dtype, color=color, may_be_empty=bool(recordings))
    return chain(
        files, chain.from_iterable(open_source(each, intrinsics, topic=topic, color=color) for each in recordings)
    )


def read_frames(
    source: str | Path,
    camera: Camera | None = None,
    *,
    fps: float | None = None,
    dtype: str = "uint16",
    topic: str | None = None,
    pictures: bool = False,
    color: bool = False,
) -> Iterator[Frame]:
    """The frames of a file, a folder, a recording, "realsense" or "webcam", in order. A bad frame raises.

    With `color`, depth comes with its picture where it has one. With `pictures`, the source holds colour alone.
    """
    intrinsics = None if camera is None else lambda _: camera
    opened = open_source(source, intrinsics, fps=fps, dtype=dtype, topic=topic, pictures=pictures, color=color)
    return (entry.load() for entry in opened)
