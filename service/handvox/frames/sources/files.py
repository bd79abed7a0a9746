"""Single files, and folders of them. A file may hold a stack of frames."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from handvox.errors import BadCameraError, BadFrameError, HandvoxError, needs_extra
from handvox.frames import intrinsics as cameras
from handvox.frames.array_files import depth_in_npz, npy_header
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera, CameraFile
from handvox.frames.decode import decode_depth, decode_tiff_page, tiff_pages
from handvox.frames.frame import Frame, as_depth
from handvox.frames.intrinsics import NO_INTRINSICS, Intrinsics
from handvox.frames.limits import NOT_DEPTH, check_bytes, check_size
from handvox.frames.picture import decode_picture
from handvox.frames.sources import folders
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.folder_colors import picture_for
from handvox.frames.sources.pairing import with_picture
from handvox.numerics.arrays import Array

_MOST_NPZ_BYTES = 2**30  # unpacked; such a stack is read whole


def _times(
    path: Path, counts: dict[Path, int], fps: float | None, first: int, listing: Callable[[Path], list[Path]]
) -> list[float | None]:
    total = sum(counts.values())
    if fps is not None:
        return [(first + index) / fps for index in range(total)]
    if path.is_dir() and (listed := folders.listed_times(path, counts)):
        return [*listed]
    return [folders.listed_time(path, listing)] if path.is_file() and total == 1 else [None] * total


def _no_frames(folder: Path, suffixes: tuple[str, ...]) -> BadFrameError:
    return BadFrameError(f"{folder} holds no frames; they end in {', '.join(suffixes)}")


def file_entries(
    path: Path,
    intrinsics: Intrinsics | None,
    fps: float | None,
    first: int,
    dtype: str,
    *,
    color: bool,
    may_be_empty: bool,
) -> Iterator[Entry]:
    files = folders.depth_files(path) if path.is_dir() else [path]
    if not files:
        if may_be_empty:
            return iter(())
        raise _no_frames(path, folders.DEPTH_FILES)
    if intrinsics is None and (beside := folders.camera_file_for(files[0].parent)):
        intrinsics = CameraFile(beside)
    if intrinsics is None and not any(folders.snapshot_notes(file).is_file() for file in files):
        if files[0].suffix.lower() not in folders.DEPTH_FILES:  # a file that is no frame has a truer cause
            _load(files[0], None, None, None, dtype)
        raise BadCameraError(f"{path} has no intrinsics; {NO_INTRINSICS}")
    counts = {file: _frame_count(file) for file in files}
    parts = [(file, index if count > 1 else None) for file, count in counts.items() for index in range(count)]
    timed = zip(parts, _times(path, counts, fps, first, folders.depth_files), strict=True)

    def entry(file: Path, index: int | None, time: float | None) -> Entry:
        depth = Entry(_name(file, index), partial(_load, file, index, intrinsics, time, dtype))
        if color and index is None and (picture := picture_for(file)):
            return with_picture(depth, partial(_pixels, picture), partial(_unaligned, file, intrinsics))
        return depth

    return (entry(*part, time) for part, time in timed)


def picture_entries(path: Path, fps: float | None, first: int) -> Iterator[Entry]:
    if not (files := folders.picture_files(path) if path.is_dir() else [path]):
        raise _no_frames(path, folders.PICTURE_FILES)
    timed = zip(files, _times(path, dict.fromkeys(files, 1), fps, first, folders.picture_files), strict=True)
    return (Entry(file.name, partial(_load_picture, file, time)) for file, time in timed)


def _name(file: Path, index: int | None) -> str:
    return file.name if index is None else f"{file.name}#{index}"


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadFrameError(f"the file cannot be read: {error.strerror}") from None


def _pixels(picture: Path) -> Array:
    with _readable():
        check_bytes(picture.stat().st_size)
        return decode_picture(picture.read_bytes())


def _load_picture(path: Path, timestamp: float | None) -> Frame:
    return Frame(None, timestamp, source=path.name, color=_pixels(path))


def _unaligned(file: Path, intrinsics: Intrinsics | None, frame: Frame) -> str | None:
    """Why a depth file's picture is known to be from another camera."""
    cure = "give the camera file a color with depth_to_color, as docs/cameras.md shows"
    if folders.snapshot_notes(file).is_file():
        return f"RealSense Viewer does not align a snapshot's colour to its depth; {cure}"
    if isinstance(intrinsics, CameraFile) and intrinsics.has_unplaced_color(frame.pixels.shape[::-1]):
        return (
            f"{intrinsics.path.name} has a colour camera but not its pose; {cure} or, for aligned pictures, remove it"
        )
    return None


@lru_cache(maxsize=1)
def _npz(path: Path, _changed: int) -> Array:
    return depth_in_npz(path, _MOST_NPZ_BYTES)


def _frame_count(path: Path) -> int:
    """A file that cannot be read counts as one frame, which is refused when it is loaded."""
    shape: tuple[int, ...] = ()
    with suppress(HandvoxError, OSError):
        match path.suffix.lower():
            case ".tif" | ".tiff":
                with tiff_pages(path) as pages:
                    return max(len(pages), 1)
            case ".npy":
                with path.open("rb") as file:
                    shape = npy_header(file)[0]
            case ".npz":
                shape = _npz(path, path.stat().st_mtime_ns).shape
    return shape[0] if len(shape) == 4 or (len(shape) == 3 and shape[2] > 4) else 1


def _stacked(path: Path, index: int) -> Array:
    if path.suffix.lower() == ".npz":
        return np.array(_npz(path, path.stat().st_mtime_ns)[index])
    if path.suffix.lower() != ".npy":
        with tiff_pages(path) as pages:
            return decode_tiff_page(pages[index])
    try:
        frame = np.load(path, mmap_mode="r")[index]
    except ValueError as error:
        raise BadFrameError("the .npy file is truncated; save or copy it again") from error
    check_size(frame.shape[1], frame.shape[0])
    return np.array(frame)


def _load(path: Path, index: int | None, intrinsics: Intrinsics | None, timestamp: float | None, dtype: str) -> Frame:
    own, suffix = None, path.suffix.lower()
    with _readable():
        if suffix == ".raw" and folders.snapshot_notes(path).is_file():
            own, own_time = _snapshot(folders.snapshot_notes(path))
            timestamp = own_time if timestamp is None else timestamp
        if index is not None:
            depth = _stacked(path, index)
        else:
            check_bytes(path.stat().st_size)
            size = (own.width, own.height) if own else cameras.raw_size(intrinsics)
            depth = _read_exr(path) if suffix == ".exr" else decode_depth(path.read_bytes(), *size, dtype)
    depth = as_depth(depth)
    camera = intrinsics((depth.shape[1], len(depth))) if intrinsics else own
    return Frame(depth, timestamp, camera=camera, source=_name(path, index))


def _snapshot(path: Path) -> tuple[Camera, float]:
    """What RealSense Viewer notes beside a raw frame. It omits the unit, which is 1 mm on most of the D400s."""
    notes = {row[0]: row[1] for row in csv.reader(path.read_text("utf-8-sig", "replace").splitlines()) if len(row) > 1}
    try:
        if notes["Format"] != "Z16":
            raise BadFrameError(f"the snapshot is {notes['Format']!r:.20}: {NOT_DEPTH}")
        lens = {key: notes[key] for key in ("Fx", "Fy", "PPx", "PPy", "Resolution x", "Resolution y")}
        return Camera(**Calibration(lens).fields(None)), float(notes["Timestamp (ms)"]) / 1000
    except HandvoxError:
        raise
    except (KeyError, ValueError) as error:
        raise BadCameraError(
            f"{path.name} is not as RealSense Viewer wrote it ({error}); take the snapshot again"
        ) from None


def _read_exr(path: Path) -> Array:
    """Its depth channel, or all but its alpha, which must then be equal."""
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
    others = [pixels for name, pixels in channels.items() if name != "A"] or [*channels.values()]
    return np.stack(named[:1] or others, -1)
