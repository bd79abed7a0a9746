"""A live webcam, through FFmpeg's device for each operating system."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from natsort import natsorted

from handvox.errors import UnavailableError, needs_extra
from handvox.frames.frame import Frame


@dataclass(frozen=True)
class _System:
    device: str  # FFmpeg's name for it
    prefix: str  # before a camera's name
    permission: str  # how to get it


_LINUX = _System("v4l2", "", "join the group video (sudo usermod -aG video $USER) and log in again")
_SYSTEMS = {
    "darwin": _System("avfoundation", "", "allow this terminal in System Settings > Privacy & Security > Camera"),
    "win32": _System("dshow", "video=", "allow desktop apps in Settings > Privacy & security > Camera"),
}
# macOS and Windows refuse a mode that the camera lacks, and macOS refuses FFmpeg's default rate.
_MODES: tuple[dict[str, str], ...] = ({"video_size": "640x480", "framerate": "30"}, {"framerate": "30"}, {})
_DEVICES = Path("/dev")
_PATIENCE_S = 10


def webcam_frames(number: int, name: str) -> Iterator[Frame]:
    """The frames of this machine's camera `number`, counted from 0. It is looked for now, and opened when read."""
    with needs_extra("webcam", "a webcam"):
        import av

    system = _SYSTEMS.get(sys.platform, _LINUX)
    try:
        devices = av.enumerate_input_devices(system.device)
    except av.FFmpegError:  # as Windows answers when it has none
        devices = []
    # macOS lists its screens among its cameras.
    cameras = [each for each in devices if each.media_types != ["audio"] and "Capture screen" not in each.description]
    if system is _LINUX:
        cameras = natsorted(cameras, key=lambda camera: camera.name)
    if number < len(cameras):
        return _frames(cameras[number], system, name)
    if cameras:
        listed = ", ".join(f"webcam:{index} ({camera.description})" for index, camera in enumerate(cameras))
        raise UnavailableError(f"there is no {name}; this machine has {listed}")
    if denied := [path for path in _DEVICES.glob("video*") if not os.access(path, os.R_OK | os.W_OK)]:
        raise UnavailableError(f"there is no permission to use {min(denied)}; {system.permission}")
    raise UnavailableError("no webcam was found; plug one in or, in a container or WSL, pass one through")


def _opened(camera: Any, system: _System) -> Any:
    import av

    for mode in _MODES:
        try:
            return av.open(system.prefix + camera.name, "r", format=system.device, options=mode)
        except av.FFmpegError as error:
            cause = error.strerror
    raise UnavailableError(
        f"{camera.description} did not start ({cause}); close other programs that use it, and {system.permission}"
    )


def _frames(camera: Any, system: _System, name: str) -> Iterator[Frame]:
    import av

    with _opened(camera, system) as device:
        last, cure = time.monotonic(), system.permission  # a camera that never sends may lack it
        while time.monotonic() < last + _PATIENCE_S:
            try:
                for picture in device.decode(video=0):
                    yield Frame(None, picture.time, source=name, color=picture.to_ndarray(format="rgb24"))
                    last, cure = time.monotonic(), "check its cable"
            except (av.BlockingIOError, av.InvalidDataError):  # macOS has no frame yet, or USB garbled one
                time.sleep(0.002)
                continue
            except av.FFmpegError:  # unplugged
                pass
            break
    raise UnavailableError(f"{camera.description} sends no frames; {cure}")
