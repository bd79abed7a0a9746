"""What a source holds, told from its names and first bytes: depth, or pictures alone."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from handvox.frames.sources import folders

_EITHER = (".png", ".tif", ".tiff")
_HEAD_BYTES = 2**16


def holds_only_pictures(path: Path, has_camera: bool) -> bool:
    """An 8-bit PNG or TIFF that comes with a camera was meant as depth, and is left to be refused as that."""
    if path.is_dir():
        if folders.recordings_in(path):
            return False
        files = folders.depth_files(path) or folders.picture_files(path)
        return bool(files) and all(_is_picture(file, has_camera) for file in files)
    if not path.is_file():
        return False
    if path.suffix.lower() == ".mkv":
        with path.open("rb") as file:
            return b"DEPTH" not in file.read(_HEAD_BYTES)
    return path.suffix.lower() in folders.VIDEOS or _is_picture(path, has_camera)


def _is_picture(file: Path, has_camera: bool) -> bool:
    if file.suffix.lower() not in _EITHER:
        return file.suffix.lower() in folders.PICTURE_FILES
    if has_camera or folders.camera_file_for(file.parent) or folders.snapshot_notes(file).is_file():
        return False
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError), Image.open(file) as picture:
        return not picture.mode.startswith(("I", "F")) and ";16" not in str(picture.tile[0].args)
    return False
