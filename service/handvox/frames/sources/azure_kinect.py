"""Azure Kinect recordings."""

import json
from collections.abc import Iterator
from pathlib import Path

from handvox.errors import BadFrameError, HandvoxError, needs_extra
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.limits import check_size


def mkv_frames(path: Path) -> Iterator[Frame]:
    with needs_extra("recordings"):
        import av

    try:
        with path.open("rb") as file, av.open(file, "r", format="matroska") as recording:
            track = next(stream for stream in recording.streams.video if stream.metadata.get("title") == "DEPTH")
            attached = next(stream for stream in recording.streams.attachments if stream.name == "calibration.json")
            check_size(track.cctx.width, track.cctx.height)
            camera = Camera(
                **Calibration(json.loads(attached.data.rstrip(b"\0"))).fields((track.cctx.width, track.cctx.height))
            )
            for index, picture in enumerate(recording.decode(track)):
                yield Frame(picture.to_ndarray(), picture.time, camera=camera, source=f"{path.name}#{index}")
    except HandvoxError:
        raise
    except (av.FFmpegError, StopIteration, LookupError, ValueError) as error:
        raise BadFrameError(
            f"{path} is not a whole Azure Kinect recording with a DEPTH track and its calibration; "
            "for a video, give --model color"
        ) from error
