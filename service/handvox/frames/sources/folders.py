"""Which of a folder's files are frames, in what order, and at what times."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from zipfile import BadZipFile, ZipFile

from handvox.errors import BadFrameError
from handvox.frames.limits import LATEST_SECONDS, LONGEST_STEP_S

OVERLAY_ENDING = "_overlay.png"
RESULTS_COMMENT = b"handvox results"  # of an .npz that --out wrote; a zip's comment is its last bytes
DEPTH_FILES = (".png", ".tif", ".tiff", ".pgm", ".pfm", ".npy", ".npz", ".raw", ".bin", ".dat", ".z16", ".exr")
PICTURE_FILES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif")
RECORDINGS = (".bag", ".db3", ".mcap", ".zstd", ".mkv")
VIDEOS = (".mp4", ".mov", ".m4v", ".avi", ".webm", ".mkv")
_TIMESTAMPS, _TUM_LIST = "timestamps.txt", "depth.txt"
_CAMERA_NAMES = (
    "camera.json", "camera.yaml", "camera_info.yaml", "intrinsics.json", "intrinsic.json", "camera_intrinsic.json",
    "scene_camera.json", "camera_matrix.csv",
)  # fmt: skip
_CALIBRATION = re.compile(r"rays|k|(camera_?)?(intrinsics?|matrix)|cam(era)?|calib(ration)?", re.IGNORECASE)
_BESIDE_DEPTH = re.compile(r"(?<![a-z])(colou?r|rgb|ir|infrared|conf(idence)?|mask|label)(?![a-z])", re.IGNORECASE)


def snapshot_notes(path: Path) -> Path:
    return path.with_name(f"{path.stem}_metadata.csv")


def is_ros2_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() and bool(recordings_in(path))


def camera_file_for(folder: Path) -> Path | None:
    """Beside the frames or, for a folder named `depth`, beside that."""
    places = [folder, folder.absolute().parent] if folder.absolute().name.lower() == "depth" else [folder]
    return next(filter(Path.is_file, (place / name for place in places for name in _CAMERA_NAMES)), None)


def _in_order(folder: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    from natsort import natsorted, ns  # here, since training on a bare GPU image reads single files

    files = [file for file in folder.iterdir() if not file.name.startswith(".") and wanted(file) and file.is_file()]
    if all(re.fullmatch(r"\d+\.\d+", file.stem) for file in files):  # named by time: 1.25 comes before 1.5
        return sorted(files, key=lambda file: float(file.stem))
    return natsorted(files, key=lambda file: file.name, alg=ns.IGNORECASE)


def recordings_in(path: Path) -> list[Path]:
    return _in_order(path, lambda file: file.suffix.lower() in RECORDINGS) if path.is_dir() else []


def _either(files: list[Path], is_other_kind: Callable[[str], object]) -> list[Path]:
    """Without the files that their names call another kind, unless that is all of them."""
    return [file for file in files if not is_other_kind(file.stem)] or files


def is_saved_arrays(file: Path) -> bool:
    with suppress(OSError, BadZipFile):
        if file.suffix.lower() == ".npz":
            with ZipFile(file) as archive:
                return archive.comment == RESULTS_COMMENT
    return False


def depth_files(folder: Path) -> list[Path]:
    """Those that TUM's list names, or the folder's own, or those of its subfolder `depth`."""

    def is_frame(file: Path) -> bool:
        is_preview = file.suffix == ".png" and snapshot_notes(file).is_file()  # RealSense Viewer's, beside a raw frame
        is_ours = file.name.endswith(OVERLAY_ENDING) or _CALIBRATION.fullmatch(file.stem) or is_saved_arrays(file)
        return file.suffix.lower() in DEPTH_FILES and not (is_ours or is_preview)

    files = _either(
        _in_order(folder, is_frame), lambda stem: _BESIDE_DEPTH.search(stem) and "depth" not in stem.lower()
    )
    if not files and (folder / _TUM_LIST).is_file():
        return [folder / name for name in _listed_times(folder / _TUM_LIST) if isinstance(name, str)]
    return depth_files(folder / "depth") if not files and (folder / "depth").is_dir() else files


def picture_files(folder: Path) -> list[Path]:
    files = _in_order(
        folder, lambda file: file.suffix.lower() in PICTURE_FILES and not file.name.endswith(OVERLAY_ENDING)
    )
    return _either(files, lambda stem: "depth" in stem.lower())


def videos_in(path: Path) -> list[Path]:
    """The file, if it is a video; or those of a folder that has no pictures."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in VIDEOS else []
    return [] if picture_files(path) else _in_order(path, lambda file: file.suffix.lower() in VIDEOS)


def _listed_times(path: Path) -> dict[str | int, float]:
    """A line is seconds and, optionally, a file's name. Lines without one are keyed by their place."""
    times: dict[str | int, float] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        parsed = re.fullmatch(r"\s*([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)(?:[\s,;]+(.*\.[A-Za-z][A-Za-z0-9]+))?\s*", line)
        if not parsed:
            raise BadFrameError(
                f"{path} line {number} is {line!r:.60}; write seconds, like 1.25, and then a file's name or nothing"
            )
        times[parsed[2].replace("\\", "/") if parsed[2] else len(times)] = float(parsed[1])
    steps = [later - earlier for earlier, later in pairwise(sorted(times.values()))]
    if max(map(abs, times.values()), default=0) > LATEST_SECONDS or median(steps or [0]) >= LONGEST_STEP_S:
        raise BadFrameError(f"{path} seems to be in milliseconds or finer; write seconds, like 1.25, or give --fps")
    return times


def listed_times(folder: Path, counts: dict[Path, int]) -> list[float] | None:
    """A time for each frame of these files, which hold so many each, if the folder has a list of times."""
    path = next(filter(Path.is_file, (folder / _TIMESTAMPS, folder / _TUM_LIST)), None)
    if path is None:
        return None
    times = {key.rpartition("/")[2] if isinstance(key, str) else key: time for key, time in _listed_times(path).items()}
    names = [file.name for file, count in counts.items() for _ in range(count)]
    found = [times.get(name, times.get(index, math.nan)) for index, name in enumerate(names)]
    if any(map(math.isnan, found)) or len(names) in times:
        raise BadFrameError(
            f"{path} has {len(times)} times that do not match the folder's {len(names)} frames; give each one line"
        )
    return found


def listed_time(file: Path, listing: Callable[[Path], list[Path]]) -> float | None:
    """One named file's time in its folder's `timestamps.txt`."""
    path = file.parent / _TIMESTAMPS
    changed = path.is_file() and (path.stat().st_mtime_ns, file.parent.stat().st_mtime_ns)
    return _times_by_name(file.parent.absolute(), listing, changed).get(file.name) if changed else None


@lru_cache(maxsize=4)  # a shell's wildcard names each of a folder's files
def _times_by_name(folder: Path, listing: Callable[[Path], list[Path]], _changed: object) -> dict[str, float]:
    files = listing(folder)
    return dict(zip((file.name for file in files), listed_times(folder, dict.fromkeys(files, 1)) or (), strict=True))
