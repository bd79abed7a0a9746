"""One camera's values, in any tool's conventions, to `Camera`'s arguments."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from handvox.errors import BadCameraError
from handvox.frames.camera_files import FORMS
from handvox.frames.limits import check_size
from handvox.numerics.arrays import Floats

Fields = dict[str, Any]
Size = tuple[int, int]  # width and height

_KEPT = ("depth_unit", "cropped", "rays", "is_range", "max_depth", "mirrored", "camera_to_world")
# An Azure Kinect mode's picture is a window on the square sensor: the sensor's binned side, the window's left and top.
_AZURE_MODES = {
    (640, 576): (1024, 192, 180),
    (320, 288): (512, 96, 90),
    (512, 512): (512, 0, 0),
    (1024, 1024): (1024, 0, 0),
}
_ARKIT_SIZES, _ARKIT_VIDEO_SCALE = ((256, 192), (192, 256)), 7.5  # its depth comes with the video's intrinsics
_FISHEYE = re.compile(r"equi|fisheye|kannala|kb4")
_OPENCV = re.compile(
    r"none|plumbbob|rationalpoly|brownconrady|radtan|radialtangential|pinhole|opencv|perspective|rectified"
)
_OTHER_LENS = re.compile(r"ftheta|fov|omni|mei|eucm|^ds$|doublesphere|^\d+$")


def _numbers(name: str, value: Any) -> Floats:
    try:
        numbers = np.array(re.findall(r'[^\s,;\[\]()"]+', value) if isinstance(value, str) else value, float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise BadCameraError(f"the camera's {name} must be numbers, not {value!r:.60}; {FORMS}") from None
    if not (abs(numbers) < 1e9).all():
        raise BadCameraError(f"the camera's {name} holds NaN or is not finite; calibrate again, or wait for the driver")
    return numbers


def _number(values: Mapping[str, Any], name: str, default: float = 0) -> float:
    numbers = _numbers(name, values.get(name, default))
    if len(numbers) != 1:
        raise BadCameraError(f"the camera's {name} must be one number with a decimal point, not {values[name]!r:.40}")
    return float(numbers[0])


def _full_size(values: Mapping[str, Any]) -> Floats | None:
    size = _numbers("size", str(values["size"]).replace("x", " ")) if "size" in values else np.zeros(2)
    if "width" in values or "height" in values:
        size = np.array([_number(values, "width"), _number(values, "height")])
    if size.any() and (len(size) != 2 or size.min() < 1 or (size % 1).any()):
        raise BadCameraError("give the camera both width and height, in whole pixels, or neither")
    return size if size.any() else None


def _window(values: Mapping[str, Any]) -> tuple[Floats, Floats, Floats | None]:
    """ROS's region of interest and binning: the first pixel, how many pixels make one, and the size that is left."""
    given = values.get("roi")
    roi = (
        {re.sub(r"[^a-z]", "", str(key).lower()): value for key, value in given.items()}
        if isinstance(given, Mapping)
        else {}
    )
    left, top, width, height = (_number(roi, name) for name in ("xoffset", "yoffset", "width", "height"))
    binning = np.maximum([_number(values, "binning_x"), _number(values, "binning_y")], 1)
    size = np.array([width, height]) if width and height else _full_size(values)
    return np.array([left, top]), binning, None if size is None else size // binning


def stated_size(values: Mapping[str, Any]) -> Size | None:
    size = _window(values)[2]
    return None if size is None else (int(size[0]), int(size[1]))


def _from_matrix(numbers: Floats) -> Floats:
    if len(numbers) == 4:
        return numbers
    if len(numbers) not in (9, 12, 16):
        raise BadCameraError(
            f"the intrinsics must be fx fy cx cy, or a matrix of 9 numbers with decimal points, "
            f"not {len(numbers)}; {FORMS}"
        )
    matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
    (fx, skew, cx), (below, fy, cy), last = (matrix.T if matrix[2, :2].any() else matrix).tolist()
    if last != [0, 0, 1] or max(abs(skew), abs(below)) > abs(fx) / 500:
        raise BadCameraError("the intrinsic matrix must be fx 0 cx, 0 fy cy, 0 0 1, with no skew")
    return np.array([fx, fy, cx, cy])


def _intrinsics(values: Mapping[str, Any]) -> Floats | None:
    """fx, fy, cx and cy. OAK cameras leave K zero, and fill P."""
    matrices = (_numbers("intrinsic matrix", values[name]) for name in ("matrix", "projection") if name in values)
    matrix = next((_from_matrix(numbers) for numbers in matrices if numbers.any()), None)
    named = dict(values)
    for name, pair in (("focal", ("fx", "fy")), ("centre", ("cx", "cy"))):
        if name in values and pair[0] not in values and matrix is None:
            named |= zip(pair, np.resize(_numbers(name, values[name]), 2), strict=True)
    if missing := [name for name in ("fx", "fy", "cx", "cy") if name not in named]:
        if matrix is None and "rays" not in values:
            raise BadCameraError(f"the camera has no {', '.join(missing)}; give the sensor's intrinsics in pixels")
        return matrix
    given = np.array([_number(named, name) for name in ("fx", "fy", "cx", "cy")])
    if _number(values, "skew") or (matrix is not None and not np.allclose(matrix, given, atol=0.51)):
        raise BadCameraError("the camera has a skew, or a matrix that differs from its fx, fy, cx and cy; keep one")
    return given


def _unit_m(scale: float) -> float | None:
    """Tools mean metres a unit (RealSense), millimetres a unit (BOP) or units a metre (Open3D) by a depth scale.

    No sensor's unit fits two of these, but for 1: that is millimetres in integers and metres in floats, the default.
    """
    if not scale > 0 or 10 < scale < 100:
        raise BadCameraError(f"a depth scale of {scale:g} is unclear; give depth_unit, in metres for each stored unit")
    return (
        None if scale == 1 else float(f"{scale if scale <= 0.01 else scale / 1000 if scale <= 10 else 1 / scale:.6g}")
    )


def _fisheye_rays(intrinsics: Floats, coefficients: Floats, size: Size | None) -> Floats:
    """Inverts r = f (t + k1 t^3 + k2 t^5 + k3 t^7 + k4 t^9), where t is a ray's angle to the axis."""
    if size is None or coefficients[4:].any():
        raise BadCameraError("a fisheye lens needs its width and height, and has four coefficients")
    check_size(*size)
    offsets = ((np.moveaxis(np.indices(size[::-1], np.float32)[::-1], 0, -1) - intrinsics[2:]) / intrinsics[:2]).astype(
        "f4"
    )
    radii, angles = np.hypot(*offsets.T).T + 1e-12, np.linspace(0, 1.5, 4096)
    curve = angles * np.polyval([*coefficients[3::-1], 1], angles**2)
    rising = np.logical_and.accumulate(np.diff(curve, prepend=-1) > 0)
    rays: Floats = offsets * (np.tan(np.interp(radii, curve[rising], angles[rising], right=np.nan)) / radii)[..., None]
    return rays


def _lens(values: Mapping[str, Any], intrinsics: Floats, size: Size | None) -> Fields:
    models = [
        re.sub(r"distortion|[^a-z0-9]", "", str(values.get(key, "")).lower()) for key in ("model", "projection_model")
    ]
    is_fisheye = any(map(_FISHEYE.search, models)) or str(values.get("fisheye")).lower() in ("1", "true")
    names = ("k1", "k2", "k3", "k4") if is_fisheye else ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    coefficients = _numbers("distortion", values.get("distortion", [_number(values, name) for name in names]))
    if is_fisheye:
        return {"rays": _fisheye_rays(intrinsics, np.r_[coefficients, np.zeros(4)], size)}
    for model in filter(None, models):  # another name is a product's, unless there are coefficients to read by it
        if not _OPENCV.search(model) and (coefficients.any() or (_OTHER_LENS.search(model) and not model.isdigit())):
            raise BadCameraError(f"the lens model {model!r:.40} is not read; give the lens as a table of rays")
    return dict(zip(("fx", "fy", "cx", "cy"), intrinsics.tolist(), strict=True)) | {"distortion": coefficients.tolist()}


def _azure(values: Mapping[str, Any], size: Size | None) -> Fields:
    numbers = _numbers("ModelParameters", values["azure"])
    if size is None or size not in _AZURE_MODES or len(numbers) < 14:
        modes = ", ".join(f"{width}x{height}" for width, height in _AZURE_MODES)
        raise BadCameraError(f"an Azure Kinect calibration needs frames of one of its depth modes: {modes}")
    side, left, top = _AZURE_MODES[size]
    return azure_lens(numbers.tolist(), (side, side), (left, top))


def azure_lens(parameters: list[float], sensor: Size, corner: tuple[int, int]) -> Fields:
    """Its `ModelParameters`, which are fractions of the sensor, for a picture that starts at this pixel of it."""
    (cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1), (width, height) = parameters[:14], sensor
    intrinsics = {
        "fx": fx * width,
        "fy": fy * height,
        "cx": cx * width - corner[0] - 0.5,
        "cy": cy * height - corner[1] - 0.5,
    }
    return intrinsics | {"distortion": (k1, k2, p1, p2, k3, k4, k5, k6), "cropped": True}


def camera_fields(values: Mapping[str, Any], frame_size: Size | None) -> Fields:
    """`values` are by their meanings in `calibration.py`'s table."""
    fields = {name: values[name] for name in _KEPT if name in values}
    if "depth_scale" in values:
        unit_m = _unit_m(_number(values, "depth_scale"))
        if "depth_unit" in values and unit_m and not np.isclose(unit_m, _number(values, "depth_unit")):
            raise BadCameraError("depth_unit and the depth scale differ; keep one")
        fields.setdefault("depth_unit", unit_m)
    if "azure" in values:
        return _azure(values, frame_size) | fields
    intrinsics, (first, binning, _), size = _intrinsics(values), _window(values), stated_size(values)
    if intrinsics is None or "rays" in values:
        return fields
    intrinsics = np.r_[intrinsics[:2] / binning, (intrinsics[2:] - first) / binning]
    depth_size = (int(_number(values, "depth_width")), int(_number(values, "depth_height")))
    if not min(depth_size) and frame_size in _ARKIT_SIZES:
        video = np.multiply(frame_size, _ARKIT_VIDEO_SCALE)
        size = size or ((int(video[0]), int(video[1])) if np.allclose(intrinsics[2:], video / 2, rtol=0.05) else None)
        depth_size = frame_size if size and size[0] * frame_size[1] == size[1] * frame_size[0] else (0, 0)
    if size and min(depth_size) > 0:
        scale, size = np.divide(depth_size, size), depth_size
        intrinsics = np.r_[intrinsics[:2] * scale, (intrinsics[2:] + 0.5) * scale - 0.5]
    if size:  # a matrix that states its own size is trusted about its principal point
        fields = {"width": size[0], "height": size[1], "cropped": "fx" not in values} | fields
    return _lens(values, intrinsics, size or frame_size) | fields
