"""Azure Kinect recordings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handvox.errors import BadFrameError, HandvoxError, needs_extra
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.limits import check_size

# A mode's picture is a window on the square sensor: the sensor's binned side, then the window's left and top.
_MODES = {(640, 576): (1024, 192, 180), (320, 288): (512, 96, 90), (512, 512): (512, 0, 0), (1024, 1024): (1024, 0, 0)}


def mkv_frames(path: Path) -> Iterator[Frame]:
    with needs_extra("recordings"):
        import av

    try:
        with path.open("rb") as file, av.open(file, "r", format="matroska") as recording:
            track = next(stream for stream in recording.streams.video if stream.metadata.get("title") == "DEPTH")
            attached = next(stream for stream in recording.streams.attachments if stream.name == "calibration.json")
            check_size(track.width, track.height)
            camera = _camera(json.loads(attached.data.rstrip(b"\0")), track.width, track.height)
            for index, picture in enumerate(recording.decode(track)):
                yield Frame(picture.to_ndarray(), picture.time, camera=camera, source=f"{path.name}#{index}")
    except HandvoxError:
        raise
    except (av.FFmpegError, StopIteration, LookupError, ValueError) as error:
        raise BadFrameError(
            f"{path} is not a whole Azure Kinect recording with a DEPTH track and its calibration"
        ) from error


def _camera(calibration: Any, width: int, height: int) -> Camera:
    cameras = calibration["CalibrationInformation"]["Cameras"]
    lens = next(camera for camera in cameras if camera["Purpose"].endswith("PurposeDepth"))
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1 = lens["Intrinsics"]["ModelParameters"][:14]
    side, left, top = _MODES[width, height]
    distortion = (k1, k2, p1, p2, k3, k4, k5, k6)
    return Camera(fx * side, fy * side, cx * side - left - 0.5, cy * side - top - 0.5, 0.001, distortion=distortion)
