"""Calibration files: handvox's JSON, ROS `camera_info` YAML, Open3D JSON and a 3 x 3 text matrix."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import BadCameraError, HandvoxError
from handvox.frames.decode import decode_npy
from handvox.frames.limits import MOST_BYTES
from handvox.numerics.arrays import Array
from handvox.options import parse_numbers

Fields = dict[str, Any]  # those of `Camera`, by name

MOST_CAMERA_BYTES = 64 * 1024
_OPENCV_MODELS = ("", "none", "plumb_bob", "rational_polynomial", "brown conrady")
_FORMS = 'give {"fx": ..., "fy": ..., "cx": ..., "cy": ...}, ROS camera_info YAML, Open3D JSON or a 3 x 3 matrix'


@contextmanager
def reading_camera_file(path: Path) -> Iterator[Fields]:
    """The file's camera fields. A refusal of them names the file."""

    def read(file: Path, limit: int) -> bytes:
        with file.open("rb") as stream:
            return stream.read(limit + 1)

    try:
        yield parse_camera(read(path, MOST_CAMERA_BYTES), lambda name: decode_npy(read(path.parent / name, MOST_BYTES)))
    except OSError as error:
        raise BadCameraError(f"cannot read the camera file {error.filename}: {error.strerror}") from None
    except HandvoxError as error:
        raise BadCameraError(f"{path}: {error}") from None


def parse_camera(data: bytes, load_rays: Callable[[str], Array]) -> Fields:
    """`load_rays` turns the value of a `rays` key into the table."""
    import yaml  # here, since training on a bare GPU image reads only JSON

    if len(data) > MOST_CAMERA_BYTES:
        raise BadCameraError(f"a camera file is at most {MOST_CAMERA_BYTES // 1024} KiB; {_FORMS}")
    try:
        text = data.decode("utf-8-sig").strip()
        if text.startswith(("{", "[{")):
            return camera_from(json.loads(text), load_rays)
        lines = " ".join(line.partition("#")[0] for line in text.splitlines())
        if not lines.strip():
            raise BadCameraError(f"the camera file is empty; {_FORMS}")
        if ":" not in lines:
            return _from_matrix(lines.translate(str.maketrans("[];", "   ")))
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):  # a few of these can fill any memory
            raise BadCameraError("write the YAML's values out in place of its aliases")
        return camera_from(next(yaml.safe_load_all(text)), load_rays)
    except HandvoxError:
        raise
    except UnicodeDecodeError:
        raise BadCameraError("the camera file is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise BadCameraError(f"the camera file cannot be parsed ({' '.join(str(error).split())}); {_FORMS}") from None


def camera_from(values: Any, load_rays: Callable[[str], Array]) -> Fields:
    if not isinstance(values, Mapping):
        raise BadCameraError(f"this is not a camera; {_FORMS}")
    values = {str(key).strip().lower(): value for key, value in values.items()}
    if "intrinsic_matrix" in values:
        return _from_matrix(values.pop("intrinsic_matrix"), by_column=True, **_open3d_extras(values))
    if "camera_matrix" in values or "k" in values:
        return from_camera_info(values)
    if values.get("rays") is not None:
        values["rays"] = load_rays(str(values["rays"]))
    return dict(values)


def _open3d_extras(values: Mapping[str, Any]) -> dict[str, Any]:
    (units_per_metre,) = parse_numbers("depth_scale", [values.get("depth_scale", 0)])
    depth_unit = 1 / units_per_metre if units_per_metre else values.get("depth_unit")
    return {"width": values.get("width"), "height": values.get("height"), "depth_unit": depth_unit}


def from_camera_info(info: Mapping[str, Any], depth_unit: float | None = None) -> Fields:
    """From a ROS calibration file or a CameraInfo message, with its keys in lower case."""

    def entry(*names: str) -> Any:
        value = next((info[name] for name in names if name in info), None)
        return value.get("data") if isinstance(value, Mapping) else value

    distortion, model = entry("distortion_coefficients", "d"), str(info.get("distortion_model") or "").lower()
    if model not in _OPENCV_MODELS and distortion is not None and any(parse_numbers("distortion", distortion)):
        raise BadCameraError(f"the distortion model {model!r:.40} is not OpenCV's; give the lens as a table of rays")
    return _from_matrix(
        entry("camera_matrix", "k"),
        width=entry("image_width", "width"),
        height=entry("image_height", "height"),
        distortion=distortion,
        depth_unit=info.get("depth_unit", depth_unit),
    )


def _from_matrix(value: Any, by_column: bool = False, **extras: Any) -> Fields:
    try:
        matrix = np.reshape(parse_numbers("matrix", value if isinstance(value, str) else np.ravel(value)), (3, 3))
    except ValueError:
        raise BadCameraError(f"the intrinsic matrix must be 9 numbers; {_FORMS}") from None
    (fx, _, cx), (_, fy, cy), last_row = (matrix.T if by_column else matrix).tolist()
    if last_row != [0, 0, 1]:
        raise BadCameraError("the intrinsic matrix must be fx 0 cx, 0 fy cy, 0 0 1; it may need transposing")
    # A calibration that states its own size is trusted about its principal point.
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "cropped": extras.get("width") is not None, **extras}
