"""MP4, in H.264."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from PIL import Image, ImageOps

from handvox.errors import needs_extra
from handvox.writers.clock import Clock

with needs_extra("recordings", "a video"):
    import av
    from av.video.reformatter import Colorspace

_MAKER = "handvox"
_TICK_S = Fraction(1, 90000)
_SETTINGS = {"crf": "20", "preset": "veryfast"}
_BT_709 = 1


def is_own_video(path: Path) -> bool:
    """An editor writes its own name in place of ours."""
    with (
        suppress(av.FFmpegError),
        path.open("rb") as file,
        av.open(file, "r", "mp4", metadata_errors="ignore") as video,
    ):
        return video.metadata.get("encoder") == _MAKER
    return False


class Video:
    """It plays at the pace of the timestamps, and has the size of its first picture."""

    def __init__(self, file: BinaryIO) -> None:
        self._video, self._clock = av.open(file, "w", "mp4"), Clock()
        self._video.metadata["encoding_tool"] = _MAKER
        self._track: av.VideoStream | None = None

    def write(self, picture: Image.Image | None, timestamp: float | None) -> None:
        """In place of a refused frame, which has no picture, the last one stays."""
        time_s = self._clock.tick(timestamp)
        if picture is None:
            return
        track = self._track = self._track or self._new_track(picture)
        size = track.width, track.height
        if not (0 <= size[0] - picture.width <= 1 and 0 <= size[1] - picture.height <= 1):
            picture = ImageOps.pad(picture, size)
        frame = av.VideoFrame.from_image(picture.crop((0, 0, *size)))
        frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)
        frame.pts, frame.time_base = round(time_s / _TICK_S), _TICK_S
        self._video.mux(track.encode(frame))

    def _new_track(self, picture: Image.Image) -> av.VideoStream:
        track = self._video.add_stream("libx264", 30, _SETTINGS)
        track.width, track.height = (side + side % 2 for side in picture.size)  # H.264 needs even sides
        track.time_base = track.codec_context.time_base = _TICK_S
        track.codec_context.colorspace = _BT_709
        return track

    def finish(self) -> None:
        if self._track:
            self._video.mux(self._track.encode())

    def close(self) -> None:
        self._video.close()
