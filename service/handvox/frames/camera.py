"""A depth camera and the colour camera beside it, as their calibration describes them."""

import hashlib
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import BadCameraError, BadOptionError
from handvox.frames.array_files import decode_npy
from handvox.frames.calibration import Calibration
from handvox.frames.camera_fields import Size
from handvox.frames.camera_files import MOST_JSON_BYTES, naming, parse_calibration, read_start
from handvox.frames.limits import MOST_BYTES
from handvox.numerics.arrays import Floats
from handvox.options import described, parse_numbers

_NARROWEST_DEGREES, _WIDEST_DEGREES = 2, 165
_MOST_OFF_CENTRE = 0.11  # of the frame; those of 640x480 are 0.12 off on 848x480
_NUMBERS = ("fx", "fy", "cx", "cy", "depth_unit", "max_depth", "width", "height")
_COLOR_NEEDS = ("fx", "fy", "cx", "cy", "width", "height", "depth_to_color")
_MOST_APART_M = 5  # a sensor's two cameras are 10 mm apart or more, so millimetres are past this


def same_shape(one: Size, other: Size) -> bool:
    """Whether one size is the other scaled, to within a pixel of the smaller."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(*one, *other)


@dataclass(frozen=True, eq=False)
class ColorCamera:
    """The camera of a frame's colour, where that is not aligned to the depth."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    depth_to_color: Floats  # rigid (4, 4), in metres: from the depth camera's space to this one's
    distortion: tuple[float, ...] | None = None  # OpenCV's coefficients

    def __post_init__(self) -> None:
        if missing := [name for name in _COLOR_NEEDS if getattr(self, name) is None]:
            raise BadCameraError(f"the colour camera has no {', '.join(missing)}; give {', '.join(_COLOR_NEEDS)}")
        try:
            for name in _COLOR_NEEDS[:-1]:
                object.__setattr__(self, name, _number(name, getattr(self, name)))
            object.__setattr__(self, "depth_to_color", rigid_pose(self.depth_to_color, "depth_to_color"))
            if self.distortion is not None:
                object.__setattr__(self, "distortion", _distortion(self.distortion))
            Camera(self.fx, self.fy, self.cx, self.cy, cropped=True).check_fits(self.width, self.height)
        except BadCameraError as error:
            raise BadCameraError(f"the colour camera: {error}") from None
        if (apart_m := np.linalg.norm(self.depth_to_color[:3, 3])) > _MOST_APART_M:
            raise BadCameraError(
                f"depth_to_color puts the two cameras {apart_m:.0f} m apart; give its translation in metres"
            )

    def project(self, points_m: Floats) -> Floats:
        """Points (..., 3) in the depth camera's space to this camera's pixels (..., 2): column, row."""
        from handvox.frames.color_lens import project  # here, so that a client never imports Numba

        return project(self, points_m)

    def for_picture(self, width: int, height: int) -> "ColorCamera":
        """This camera for a picture that is scaled from its size. A picture of another shape is refused."""
        if (width, height) == (self.width, self.height):
            return self
        if not same_shape((width, height), (self.width, self.height)):
            raise BadCameraError(
                f"the colour camera is for {self.width}x{self.height} pictures, but this one is {width}x{height}; "
                "give the calibration of this resolution"
            )
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy, width=width, height=height)


@dataclass(frozen=True, eq=False)
class Camera:
    """Give fx, fy, cx and cy, or `rays`. All of it describes the picture as it is stored."""

    fx: float | None = described(None, "Focal length along x, in pixels.")
    fy: float | None = described(None, "Focal length along y, in pixels.")
    cx: float | None = described(None, "Column of the principal point.")
    cy: float | None = described(None, "Row of the principal point.")
    depth_unit: float | None = described(None, "Metres per stored unit. Default: 0.001 for integers, 1 for floats.")
    width: int | None = described(None, "The frames' width in pixels. Raw frames need it; others must match it.")
    height: int | None = described(None, "The frames' height in pixels.")
    cropped: bool = described(False, "The frames are a crop, so the principal point may be far from their middle.")
    distortion: tuple[float, ...] | None = described(None, "OpenCV's 4, 5, 8, 12 or 14 coefficients: k1,k2,p1,p2,k3...")
    rays: Floats | None = described(None, "Each pixel's direction, (H, W, 3), or its x and y at z = 1, (H, W, 2).")
    is_range: bool = described(False, "Values are distances along the ray, not z.")
    max_depth: float | None = described(None, "Values past this many metres mean no reading.")
    mirrored: bool = described(False, "The picture is mirrored left to right, as Kinect v2's is.")
    camera_to_world: Floats | None = described(None, "The camera's pose: a rigid 4 x 4 matrix, row by row.")
    color: ColorCamera | None = described(None, "The colour's camera. Default: the colour is aligned to the depth.")

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {name: _number(name, getattr(self, name)) for name in _NUMBERS}
        if self.rays is not None:
            clean["rays"] = _rays(self.rays)
        elif missing := [name for name in _NUMBERS[:4] if clean[name] is None]:
            raise BadCameraError(
                f"the camera has no {', '.join(missing)}; give the sensor's intrinsics fx, fy, cx and cy in pixels"
            )
        if (self.width is None) != (self.height is None):
            raise BadCameraError("give the camera both width and height, or neither")
        for name in ("cropped", "is_range", "mirrored"):
            if getattr(self, name) not in (True, False):
                raise BadCameraError(f"{name} must be true or false, not {getattr(self, name)!r:.40}")
        if self.distortion is not None:
            clean["distortion"] = _distortion(self.distortion)
        if self.camera_to_world is not None:
            clean["camera_to_world"] = rigid_pose(self.camera_to_world)
        if not isinstance(self.color, ColorCamera | None):
            clean["color"] = _color_camera(self.color)
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    @classmethod
    def load(cls, path: str | Path, size: Size | None = None) -> "Camera":
        """Read a calibration file. The frames' `size`, as width and height, chooses among its modes."""
        return CameraFile(Path(path))(size)

    def given(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None and value is not False}

    @cached_property
    def lens_key(self) -> tuple[Any, ...]:
        """Equal for cameras whose pixels look the same ways."""
        rays = None if self.rays is None else hashlib.sha256(self.rays.data).digest()
        return self.fx, self.fy, self.cx, self.cy, self.distortion, self.is_range, rays

    def check_fits(self, width: int, height: int) -> None:
        """Refuse intrinsics that cannot belong to a frame of this size."""
        own = (self.width, self.height) if self.rays is None else self.rays.shape[1::-1]
        if own not in ((None, None), (width, height)):
            raise BadCameraError(
                f"the camera is for {own[0]}x{own[1]} frames, but this one is {width}x{height}; "
                "give the calibration of this resolution"
            )
        if self.fx is None or self.fy is None or self.cx is None or self.cy is None or self.rays is not None:
            return
        degrees = math.degrees(2 * math.atan(max(width / self.fx, height / self.fy) / 2))
        if not _NARROWEST_DEGREES < degrees < _WIDEST_DEGREES or not 0.4 < self.fx / self.fy < 2.5:
            raise BadCameraError(
                f"fx={self.fx:g} and fy={self.fy:g} cannot belong to a {width}x{height} frame, whose view would be "
                f"{degrees:.0f} degrees wide; give both focal lengths in pixels"
            )
        # Another resolution's intrinsics put the centre off the middle. So can a crop.
        low, high = sorted((self.cx / width, self.cy / height))
        if self.width is None:
            off_centre = max(high - 0.5, 0.5 - low) > _MOST_OFF_CENTRE
        else:  # the camera says that it is for this size
            off_centre = low <= 0 or high >= 0.98 or high < 0.36 or low > 0.68
        far_outside = max(abs(self.cx - width / 2) / self.fx, abs(self.cy - height / 2) / self.fy) > 3
        if far_outside or (not self.cropped and off_centre):
            raise BadCameraError(
                f"cx={self.cx:g} and cy={self.cy:g} are far from the middle of a {width}x{height} frame; give the "
                "intrinsics of this resolution or, for a cropped frame, set cropped to true"
            )


class CameraFile:
    """A calibration file, read now and once. Called with a size of frame, it gives the camera for that."""

    def __init__(self, path: Path) -> None:
        with naming(path):
            self._calibration = Calibration(parse_calibration(read_start(path, MOST_JSON_BYTES), MOST_JSON_BYTES))
        self.path, self._cameras = path, lru_cache(maxsize=4)(self._camera)
        self.has_unplaced_color = lru_cache(maxsize=4)(self._calibration.has_unplaced_color)

    def __call__(self, size: Size | None) -> Camera:
        return self._cameras(size)

    def _camera(self, size: Size | None) -> Camera:
        with naming(self.path):
            values = self._calibration.fields(size)
            if isinstance(values.get("rays"), str):
                values["rays"] = decode_npy(read_start(self.path.parent / values["rays"], MOST_BYTES))
            return Camera(**values)


def _number(name: str, value: Any) -> float | None:
    if value is None:
        return None
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e9 or (number < 1e-9 and name not in ("cx", "cy")):
        raise BadCameraError(f"{name} must be a {'finite' if name[0] == 'c' else 'positive'} number, not {value!r:.40}")
    if name in ("width", "height"):
        if not number.is_integer():
            raise BadCameraError(f"{name} must be a whole number of pixels, not {value!r:.40}")
        return int(number)
    return number


def _numbers(name: str, value: Any) -> tuple[float, ...]:
    try:
        return parse_numbers(name, value if isinstance(value, str) else np.ravel(np.array(value, dtype=object)))
    except BadOptionError as error:
        raise BadCameraError(str(error)) from None


def _distortion(value: Any) -> tuple[float, ...] | None:
    numbers = _numbers("distortion", value)
    if len(numbers) not in (0, 4, 5, 8, 12, 14) and (len(numbers) < 8 or any(numbers[8:])):
        raise BadCameraError(
            f"distortion must be OpenCV's 4, 5, 8, 12 or 14 coefficients, not {len(numbers)}; or give rays"
        )
    return (*numbers, *[0.0] * 10)[: 14 if any(numbers[8:]) else 8] if any(numbers) else None


def _rays(value: Any) -> Floats:
    rays = np.asarray(value)
    if rays.dtype.kind != "f" or rays.ndim != 3 or rays.shape[2] not in (2, 3) or min(rays.shape[:2]) < 4:
        raise BadCameraError(f"rays must be floats of shape (height, width, 2 or 3), not {rays.dtype} {rays.shape}")
    return np.array(rays, np.float32, order="C")


def _color_camera(value: Any) -> ColorCamera:
    """From its fields by name, or from those as JSON."""
    known = [field.name for field in fields(ColorCamera)]
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    if not isinstance(value, Mapping):
        raise BadCameraError(f"the camera's color must be an object with {', '.join(known)}, not {value!r:.40}")
    if unknown := [name for name in value if name not in known]:
        raise BadCameraError(f"the colour camera has no field {unknown[0]!r:.40}; its fields are {', '.join(known)}")
    values: dict[str, Any] = dict.fromkeys(known) | dict(value)
    return ColorCamera(**values)


def rigid_pose(value: Any, name: str = "camera_to_world") -> Floats:
    """A (4, 4) pose from 16 or 12 numbers, row by row."""
    numbers = _numbers(name, value)
    if len(numbers) in (12, 16) and max(map(abs, numbers)) < 1e7:
        pose = np.array((*numbers, 0, 0, 0, 1)[:16]).reshape(4, 4)
        rotation = pose[:3, :3]
        upright = abs(rotation.T @ rotation - np.eye(3)).max() < 0.01 and np.linalg.det(rotation) > 0
        if upright and abs(pose[3] - (0, 0, 0, 1)).max() < 1e-4:
            return pose
    raise BadCameraError(
        f"{name} must be a 4 x 4 rotation and translation, row by row, that ends in 0,0,0,1 and neither "
        "scales nor mirrors; transpose a matrix that is stored column by column"
    )
