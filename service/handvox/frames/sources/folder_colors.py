"""Which of a folder's pictures goes with a depth file."""

import re
from bisect import bisect
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from handvox.frames.sources.folders import OVERLAY_ENDING, PICTURE_FILES
from handvox.frames.sources.pairing import MOST_APART_S

_ROLE = re.compile(r"depth|colou?r|rgb")
_COLOR = re.compile(r"colou?r|rgb")
_SECONDS = re.compile(r"\d+\.\d+")


def _key(name: str) -> str:
    """What is left of a name without the words depth, color and rgb."""
    return _ROLE.sub("", name.lower()).strip("_-. ")


def _is_color(name: str) -> bool:
    return bool(_COLOR.search(name.lower())) and "depth" not in name.lower()


@dataclass(frozen=True)
class _Listing:
    by_key: dict[str, Path]  # pictures
    called_color: dict[str, Path]  # those whose own names say so
    by_time: list[tuple[float, Path]]  # those that are named by their seconds, in order
    folders: dict[str, Path]  # of colour


def _listing(folder: Path) -> _Listing:
    return _listed(folder, folder.stat().st_mtime_ns)


@lru_cache(maxsize=8)  # each of a folder's files asks
def _listed(folder: Path, _changed: int) -> _Listing:
    try:
        paths = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), reverse=True)
    except PermissionError:  # the folder above the frames need not be the user's
        paths = []
    files = [
        path
        for path in paths
        if path.suffix.lower() in PICTURE_FILES
        and not (path.name.endswith(OVERLAY_ENDING) or "depth" in path.stem.lower())
    ]
    return _Listing(
        {_key(file.stem): file for file in files},
        {_key(file.stem): file for file in files if _is_color(file.stem)},
        sorted((float(file.stem), file) for file in files if _SECONDS.fullmatch(file.stem)),
        {_key(path.name): path for path in paths if _is_color(path.name) and path.is_dir()},
    )


def picture_for(file: Path) -> Path | None:
    """A depth file's picture: beside it, in its folder's `color` or `rgb`, or in one of those beside `depth`."""
    folder, key = file.absolute().parent, _key(file.stem)
    own = _listing(folder)
    if "depth" in file.stem.lower() and key in own.called_color:
        return own.called_color[key]
    colors = own.folders.get("")
    if colors is None and "depth" in folder.name.lower():
        colors = _listing(folder.parent).folders.get(_key(folder.name))
    if colors is None:
        return None
    pictures = _listing(colors)
    if key in pictures.by_key or not _SECONDS.fullmatch(file.stem):
        return pictures.by_key.get(key)
    seconds = float(file.stem)
    after = bisect(pictures.by_time, seconds, key=lambda timed: timed[0])
    near = [(abs(time - seconds), path) for time, path in pictures.by_time[max(after - 1, 0) : after + 1]]
    return min(near)[1] if near and min(near)[0] <= MOST_APART_S else None
