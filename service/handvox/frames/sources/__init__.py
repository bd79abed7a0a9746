"""Frames from files, folders, recordings and sensors, each with its own calibration, unit and clock."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from handvox.errors import BadFrameError, BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.files import file_entries, picture_entries
from handvox.frames.sources.folders import RECORDINGS, VIDEOS, is_ros2_bag, recordings_in

LIVE_SOURCE = "realsense"


def is_live(source: str | Path) -> bool:
    return str(source) == LIVE_SOURCE and not Path(source).exists()


def _with_camera(frames: Iterator[Frame], intrinsics: Intrinsics | None) -> Iterator[Entry]:
    for frame in frames:
        camera = intrinsics((frame.pixels.shape[1], len(frame.pixels))) if intrinsics else frame.camera
        yield Entry(frame.source or "", partial(replace, frame, camera=camera))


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

    `dtype` is that of raw files. With `pictures`, the source is a picture, a folder of them or a video. With
    `color`, depth comes with its picture where it has one.
    """
    path, suffix = Path(source), Path(source).suffix.lower()
    if fps is not None and not 0 < fps < 1e4:
        raise BadOptionError(f"fps must be a positive number, not {fps}")
    if not (is_live(source) or path.exists()):
        raise BadFrameError(f"{path} does not exist")
    if pictures and suffix in VIDEOS:
        from handvox.frames.sources.videos import video_frames

        return _with_camera(video_frames(path), None)
    if pictures:
        if is_live(source) or suffix in RECORDINGS:
            raise BadOptionError("the color model reads pictures and videos, not bags or depth sensors")
        return picture_entries(path, fps, first_index)
    if is_live(source):
        from handvox.frames.sources.realsense import realsense_frames

        return _with_camera(realsense_frames(), intrinsics)
    if suffix == ".mkv":
        from handvox.frames.sources.azure_kinect import mkv_frames

        return _with_camera(mkv_frames(path), intrinsics)
    if (suffix in RECORDINGS and path.is_file()) or is_ros2_bag(path):
        from handvox.frames.sources.bags import bag_entries

        return bag_entries(path, intrinsics, topic)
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
    """The frames of a file, a folder, a recording, or "realsense", in order. A bad frame raises.

    With `color`, depth comes with its picture where it has one. With `pictures`, the source holds colour alone.
    """
    intrinsics = None if camera is None else lambda _: camera
    opened = open_source(source, intrinsics, fps=fps, dtype=dtype, topic=topic, pictures=pictures, color=color)
    return (entry.load() for entry in opened)
