"""Video files, as colour frames."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handvox.errors import BadFrameError, needs_extra
from handvox.frames.frame import Frame
from handvox.frames.limits import check_size


def video_frames(path: Path) -> Iterator[Frame]:
    """Turned as the file says, as a phone's are."""
    with needs_extra("recordings"):
        import av

    try:
        # The formats are named, since a playlist under another name would make FFmpeg open other files.
        with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": "mov,matroska,avi"}) as video:
            if not video.streams.video:
                raise BadFrameError(f"{path} has no video track")
            track = video.streams.video[0]
            check_size(track.cctx.width, track.cctx.height)
            for index, picture in enumerate(video.decode(track)):
                pixels = np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90))
                yield Frame(None, picture.time, source=f"{path.name}#{index}", color=np.ascontiguousarray(pixels))
    except av.FFmpegError as error:
        raise BadFrameError(f"{path} is truncated, or is not an MP4, MOV, AVI, WebM or MKV video") from error
