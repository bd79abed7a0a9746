"""MP4, in H.264."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from handvox.errors import needs_extra

with needs_extra("recordings", "a video"):
    import av
    from av.video.reformatter import Colorspace

_MAKER = "handvox"
_TICK_S = Fraction(1, 90000)
_SETTINGS = {"crf": "20", "preset": "superfast"}


def is_own_video(path: Path) -> bool:
    """An editor writes its own name in place of ours."""
    with suppress(av.FFmpegError), path.open("rb") as file, av.open(file, "r", "mp4") as mp4:
        return mp4.metadata.get("encoder") == _MAKER
    return False


@contextmanager
def video_in(file: BinaryIO, size: tuple[int, int]) -> Iterator[Callable[[Image.Image, float], None]]:
    """A function that takes each picture and its time in seconds. One of another size is scaled to fit."""
    with av.open(file, "w", "mp4") as mp4:
        mp4.metadata["encoding_tool"] = _MAKER
        track = mp4.add_stream("libx264", 30, _SETTINGS)
        codec = track.cctx
        codec.width, codec.height = (side + side % 2 for side in size)  # H.264 needs even sides
        codec.colorspace, codec.time_base, track.time_base = Colorspace.ITU709, _TICK_S, _TICK_S

        def add(picture: Image.Image, time_s: float) -> None:
            fitted = picture if picture.size == size else ImageOps.pad(picture, size)
            frame = av.VideoFrame.from_ndarray(np.asarray(fitted.crop((0, 0, codec.width, codec.height))), "rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)
            frame.pts, frame.time_base = round(time_s / _TICK_S), _TICK_S
            mp4.mux(track.encode(frame))

        yield add
        mp4.mux(track.encode())
