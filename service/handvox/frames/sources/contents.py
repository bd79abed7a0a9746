"""What a source holds, told from its names and first bytes: depth, or pictures alone."""

from pathlib import Path

from PIL import Image

from handvox.frames.sources import folders, is_webcam
from handvox.frames.sources.azure_kinect import is_plain_video

_EITHER = (".png", ".tif", ".tiff")


def holds_only_pictures(path: Path, has_camera: bool) -> bool:
    """An 8-bit PNG or TIFF that comes with a camera was meant as depth, and is left to be refused as that."""
    if is_webcam(path):
        return True
    if not path.is_dir():
        return path.is_file() and bool(_is_picture(path, has_camera))
    has_picture = False
    for file in [*folders.recordings_in(path), *folders.depth_files(path)]:
        if (is_picture := _is_picture(file, has_camera)) is False:
            return False
        has_picture = has_picture or bool(is_picture)
    others = (file for file in folders.picture_files(path) if file.suffix.lower() not in _EITHER)
    return has_picture or any(others) or bool(folders.videos_in(path))


def _is_picture(file: Path, has_camera: bool) -> bool | None:
    """Whether it is a picture or a video, and not depth. None if it cannot be read."""
    suffix = file.suffix.lower()
    if suffix == ".mkv":
        return is_plain_video(file)
    if suffix not in _EITHER:
        return suffix in (*folders.PICTURE_FILES, *folders.VIDEOS)
    called_depth = "depth" in file.stem.lower() or file.absolute().parent.name.lower() == "depth"
    if has_camera or called_depth or folders.camera_file_for(file.parent):
        return False
    try:
        with Image.open(file, formats=("PNG", "TIFF", "JPEG", "WEBP")) as picture:
            return not picture.mode.startswith(("I", "F")) and ";16" not in str(picture.tile)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None if suffix == ".png" else False  # Pillow cannot open every TIFF of depth
