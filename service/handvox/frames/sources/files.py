"""Single files, and folders of them."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from handvox.errors import BadCameraError, BadFrameError, HandvoxError, needs_extra
from handvox.frames.camera import Camera
from handvox.frames.decode import decode_depth
from handvox.frames.frame import Frame
from handvox.frames.limits import NOT_DEPTH, check_bytes, check_size
from handvox.frames.picture import decode_picture
from handvox.frames.sources.entry import Entry
from handvox.numerics.arrays import Array

OVERLAY_ENDING = "_overlay.png"
_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".npy", ".raw", ".exr")
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
_CAMERA_NAMES = ("camera.json", "camera.yaml", "camera_info.yaml")
_TIMESTAMPS, _RAYS = "timestamps.txt", "rays.npy"
_LATEST_SECONDS = 1e11  # later than the year 5000: these are not seconds


def file_entries(path: Path, camera: Camera | None, fps: float | None, dtype: str) -> Iterator[Entry]:
    folder = path if path.is_dir() else path.parent
    files = _files(path, _SUFFIXES)
    if camera is None:
        camera = next((Camera.load(folder / name) for name in _CAMERA_NAMES if (folder / name).is_file()), None)
    if camera is None and not any(_snapshot_notes(file).is_file() for file in files):
        raise BadCameraError(
            f'{path} has no intrinsics; pass --camera FILE, or put a camera.json beside the frames: {{"fx": ..., '
            '"fy": ..., "cx": ..., "cy": ..., "depth_unit": 0.001}'
        )
    times = _times(path, files, fps)
    return (
        Entry(file.name, partial(_load, file, camera, time, dtype)) for file, time in zip(files, times, strict=True)
    )


def picture_entries(path: Path, fps: float | None) -> Iterator[Entry]:
    files = _files(path, _PICTURE_SUFFIXES)
    timed = zip(files, _times(path, files, fps), strict=True)
    return (Entry(file.name, partial(_load_picture, file, time)) for file, time in timed)


def _load_picture(path: Path, timestamp: float | None) -> Frame:
    with _readable(path):
        return Frame(None, timestamp, source=path.name, color=decode_picture(path.read_bytes()))


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        check_bytes(path.stat().st_size)
        yield
    except OSError as error:
        raise BadFrameError(f"the file cannot be read: {error.strerror}") from None


def _times(path: Path, files: list[Path], fps: float | None) -> list[float | None]:
    if fps is None and (path / _TIMESTAMPS).is_file():
        return [*_timestamps(path / _TIMESTAMPS, files)]
    return [None if fps is None else index / fps for index in range(len(files))]


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """A folder's frames in order, or the one file that is named."""
    if not folder.is_dir():
        return [folder]
    from natsort import natsorted, ns  # here, since training on a bare GPU image reads single files

    def is_frame(file: Path) -> bool:
        ours = file.name.endswith(OVERLAY_ENDING) or file.name == _RAYS
        # RealSense Viewer saves a colour-mapped picture beside each raw frame.
        preview = file.suffix == ".png" and _snapshot_notes(file).is_file()
        return file.suffix.lower() in suffixes and not (ours or preview or file.name.startswith(".")) and file.is_file()

    files = list(filter(is_frame, folder.iterdir()))
    if not files:
        raise BadFrameError(f"{folder} holds no frames; they end in {', '.join(suffixes)}, and subfolders are not read")
    if all(re.fullmatch(r"\d+\.\d+", file.stem) for file in files):  # named by time: 1.25 comes before 1.5
        return sorted(files, key=lambda file: float(file.stem))
    return natsorted(files, key=lambda file: file.name, alg=ns.IGNORECASE)


def _timestamps(path: Path, files: list[Path]) -> list[float]:
    """A line is seconds and, optionally, a file's name. Without names, lines follow the frames' order."""
    times: dict[str | int, float] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        parsed = re.fullmatch(r"\s*([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)(?:[\s,;]+(.*\.[A-Za-z]+))?\s*", line)
        if not parsed or abs(float(parsed[1])) > _LATEST_SECONDS:
            raise BadFrameError(
                f"{path} line {number} is {line!r:.60}; write seconds, like 1.25, and then a file's name or nothing"
            )
        times[re.split(r"[/\\]", parsed[2])[-1] if parsed[2] else len(times)] = float(parsed[1])
    found = [times.get(file.name, times.get(index, math.nan)) for index, file in enumerate(files)]
    if any(map(math.isnan, found)) or len(files) in times:
        raise BadFrameError(
            f"{path} has {len(times)} times that do not match the folder's {len(files)} frames; give each one line"
        )
    return found


def _load(path: Path, camera: Camera | None, timestamp: float | None, dtype: str) -> Frame:
    with _readable(path):
        size = (camera.width, camera.height) if camera else (None, None)
        if path.suffix == ".raw" and _snapshot_notes(path).is_file():
            own, own_time = _snapshot(_snapshot_notes(path))
            camera, size, timestamp = (
                camera or own,
                (own.width, own.height),
                own_time if timestamp is None else timestamp,
            )
        depth = _read_exr(path) if path.suffix.lower() == ".exr" else decode_depth(path.read_bytes(), *size, dtype)
    return Frame(depth, timestamp, camera=camera, source=path.name)


def _snapshot_notes(path: Path) -> Path:
    return path.with_name(f"{path.stem}_metadata.csv")


def _snapshot(path: Path) -> tuple[Camera, float]:
    """What RealSense Viewer notes beside a raw frame. It omits the unit, which is 1 mm on most of the D400s."""
    notes = {row[0]: row[1] for row in csv.reader(path.read_text("utf-8-sig", "replace").splitlines()) if len(row) > 1}
    try:
        if notes["Format"] != "Z16":
            raise BadFrameError(f"the snapshot is {notes['Format']!r:.20}: {NOT_DEPTH}")
        fx, fy, cx, cy, width, height = (
            float(notes[key]) for key in ("Fx", "Fy", "PPx", "PPy", "Resolution x", "Resolution y")
        )
        return Camera(fx, fy, cx, cy, width=int(width), height=int(height)), float(notes["Timestamp (ms)"]) / 1000
    except HandvoxError:
        raise
    except (KeyError, ValueError) as error:
        raise BadCameraError(
            f"{path.name} is not as RealSense Viewer wrote it ({error}); take the snapshot again"
        ) from None


def _read_exr(path: Path) -> Array:
    with needs_extra("recordings"):
        import OpenEXR

    try:
        first, last = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
        check_size(*(last.astype(int) - first + 1).tolist())
        channels = {name: channel.pixels for name, channel in OpenEXR.File(str(path), True).channels().items()}
    except HandvoxError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise BadFrameError("the EXR file is truncated or corrupt; save or copy it again") from error
    named = [pixels for name, pixels in channels.items() if name.upper().rpartition(".")[2] in ("Z", "DEPTH")]
    depth, *copies = named[:1] or [pixels for name, pixels in channels.items() if name != "A"] or channels.values()
    if not all(np.array_equal(depth, copy, equal_nan=True) for copy in copies):
        raise BadFrameError(f"the EXR file's channels differ, like a colour picture's: {NOT_DEPTH}")
    return np.asarray(depth)
