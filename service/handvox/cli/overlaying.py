"""Where `--overlay` goes: into a folder, as a picture for each frame, or into a video."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image

from handvox.cli.output_files import check_replaceable, whole_file
from handvox.errors import BadOptionError
from handvox.frames.sources.folders import PICTURE_FILES, VIDEOS
from handvox.writers.clock import Clock


def is_video(overlay: Path) -> bool:
    """Whether it names a video, and not a folder."""
    suffix = overlay.suffix.lower()
    if suffix != ".mp4" and suffix in (*VIDEOS, *PICTURE_FILES, ".gif") and not overlay.is_dir():
        raise BadOptionError(f"--overlay writes an .mp4 video, or pictures into a folder, not {suffix}")
    return suffix == ".mp4"


@contextmanager
def video_to(path: Path, overwrite: bool) -> Iterator[Callable[[Image.Image | None, float | None], None]]:
    """A function that takes each frame's overlay and timestamp. A refused frame has no overlay, so the last stays."""
    from handvox.writers.video import is_own_video, video_in

    if not overwrite:
        check_replaceable(path, "--overlay", is_own_video)
    clock, add = Clock(), None
    with ExitStack() as stack:

        def write(picture: Image.Image | None, timestamp: float | None) -> None:
            nonlocal add
            if picture and not add:  # a run that draws nothing leaves no file
                add = stack.enter_context(video_in(stack.enter_context(whole_file(path)), picture.size))
            if add:
                time_s = clock.tick(timestamp)
                if picture:
                    add(picture, time_s)

        yield write
