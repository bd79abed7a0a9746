"""Azure Kinect recordings."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import BadFrameError, HandvoxError, needs_extra
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera, ColorCamera
from handvox.frames.camera_fields import Size, azure_lens
from handvox.frames.frame import Frame
from handvox.frames.intrinsics import Intrinsics
from handvox.frames.limits import check_size
from handvox.frames.picture import decode_picture
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.pairing import Timed, color_camera, paired, with_picture


def _track(recording: Any, title: str) -> Any:
    return next((stream for stream in recording.streams.video if stream.metadata.get("title") == title), None)


def is_plain_video(path: Path) -> bool:
    """Whether this .mkv opens, and has no depth."""
    with needs_extra("recordings"):
        import av

    try:
        with path.open("rb") as file, av.open(file, "r", format="matroska") as recording:
            return not _track(recording, "DEPTH")
    except (av.FFmpegError, OSError):
        return False


def mkv_entries(path: Path, intrinsics: Intrinsics | None, color: bool) -> Iterator[Entry]:
    with needs_extra("recordings"):
        import av

    try:
        with path.open("rb") as file, av.open(file, "r", format="matroska") as recording:
            depths, colors = _track(recording, "DEPTH"), _track(recording, "COLOR") if color else None
            attached = next(stream for stream in recording.streams.attachments if stream.name == "calibration.json")
            calibration, size = json.loads(attached.data.rstrip(b"\0")), _size(depths)
            camera = intrinsics(size) if intrinsics else Camera(**Calibration(calibration).fields(size))
            if colors and not camera.color:
                camera = replace(camera, color=_color_camera(calibration, _size(colors)))
            pairs = paired(_images(recording, depths, colors), has_color=bool(colors))
            for index, (depth, picture) in enumerate(pairs):
                name = f"{path.name}#{index}"
                load = partial(Frame, depth.to_ndarray(), depth.time, camera=camera, source=name)
                yield with_picture(Entry(name, load), picture, lambda _: "its calibration has no colour camera")
    except HandvoxError:
        raise
    except (av.FFmpegError, StopIteration, LookupError, ValueError) as error:
        raise BadFrameError(
            f"{path} is not a whole Azure Kinect recording with a DEPTH track and its calibration; "
            "for a video, give --model color"
        ) from error


def _size(track: Any) -> Size:
    if track is None:
        raise LookupError("no such track")
    check_size(track.cctx.width, track.cctx.height)
    return track.cctx.width, track.cctx.height


def _images(recording: Any, depths: Any, colors: Any) -> Iterator[Timed[Any]]:
    """Depth as FFmpeg's frames, and colour as functions that decode it. JPEGs are left until then."""
    for packet in recording.demux([depths, colors] if colors else [depths]):
        if packet.stream is colors and colors.cctx.name == "mjpeg":
            if packet.size:
                yield Timed(float(packet.pts * packet.time_base), False, partial(decode_picture, bytes(packet)))
        elif packet.stream is colors:
            yield from (
                Timed(image.time, False, partial(image.to_ndarray, format="rgb24")) for image in packet.decode()
            )
        else:
            yield from (Timed(image.time, True, image) for image in packet.decode())


def _color_camera(calibration: Any, size: Size) -> ColorCamera | None:
    """Each colour mode is the whole 4:3 sensor, scaled, or a band across its middle."""
    try:
        cameras = calibration["CalibrationInformation"]["Cameras"]
        (own,) = (camera for camera in cameras if camera["Purpose"].endswith("PhotoVideo"))
        sensor = size[0], size[0] * 3 // 4
        lens = azure_lens(own["Intrinsics"]["ModelParameters"], sensor, (0, (sensor[1] - size[1]) // 2))
        pose = np.c_[np.reshape(own["Rt"]["Rotation"], (3, 3)), own["Rt"]["Translation"]]
        return color_camera(lens | {"width": size[0], "height": size[1]}, pose)
    except (LookupError, ValueError, TypeError):
        return None
