"""Finds the cameras in any tool's calibration by one table of names, and chooses the one that fits a frame."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from handvox.errors import BadCameraError
from handvox.frames.camera_fields import Fields, Size, camera_fields, stated_size
from handvox.frames.camera_files import FORMS

# Each value's names, in lower case and without underscores.
_NAMES = {
    "fx": "fx focalx focallengthx flx",
    "fy": "fy focaly focallengthy fly",
    "cx": "cx ppx mx u0 centerx principalpointx",
    "cy": "cy ppy my v0 centery principalpointy",
    "focal": "f focal focallength",
    "centre": "principalpoint pp",
    "matrix": "k camk mtx matrix cameramatrix intrinsic intrinsics intrinsicmatrix "
    "cameraintrinsics calibrationintrinsic",
    "projection": "p projectionmatrix",
    "azure": "modelparameters",
    "width": "width w imagewidth resolutionx",
    "height": "height h imageheight resolutiony",
    "size": "size resolution imagesize",
    "depth_width": "dw",
    "depth_height": "dh",
    "binning_x": "binningx",
    "binning_y": "binningy",
    "roi": "roi",
    "distortion": "d dist coeffs distcoeffs distortion distortioncoeffs distortioncoefficients distortionparameters",
    "model": "distortionmodel model type",
    "fisheye": "fisheye fisheyemodel isfisheye",
    "projection_model": "cameramodel",
    "depth_unit": "depthunit",
    "depth_scale": "depthscale depthunits depthfactor depthmapfactor depthshift factordepth pngdepthscale",
    "label": "purpose rostopic frameid cameraname stream streamtype name",
    "camera_to_world": "cameratoworld cam2world c2w",
    **{name: name.replace("_", "") for name in ("skew", "cropped", "rays", "is_range", "max_depth", "mirrored")},
    **{name: name for name in ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")},
}
_MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}
_ROLE = re.compile(r"depth|colou?r|rgb(?!d)|infrared|^ir|ir$")
_COLOUR = re.compile(r"colou?r|rgb(?!d)|photo|video")
# An unknown name with one of these in it may change the answer.
_WEIGHTY = re.compile(r"scale|units?$|distort|coeff|mirror|flip|binning|crop|offset$|range$|rotate")
_OWN_NAMES = ("depthunit", "depthscale", "distortion", "mirrored", "isrange", "maxdepth", "cameratoworld", "height")
_OF_ALL_CAMERAS = ("depth_unit", "depth_scale", "mirrored", "is_range", "max_depth", "camera_to_world")
_COLOUR_RANK = 2
_MOST_NAMED, _MOST_VALUES = 6, 500_000

_Path = tuple[str, ...]


def _values(tree: Any, path: _Path = ()) -> Iterator[tuple[_Path, str, Any]]:
    """Each value with its group and its meaning. A dot in a name, or a role such as `depth`, starts a group."""
    for key, value in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        *groups, name = re.sub(r"^m_|[^a-z0-9.]", "", str(key).strip().lower()).split(".")
        if name not in _MEANINGS and (role := _ROLE.search(name)) and _ROLE.sub("", name) in _MEANINGS:
            groups, name = [*groups, role[0]], _ROLE.sub("", name)
        if name not in _MEANINGS and "depth" in (*path, *groups)[-1:] and f"depth{name}" in _MEANINGS:
            name = f"depth{name}"
        if isinstance(value, Mapping) and "data" in value:  # a matrix, as ROS and OpenCV write one
            value = value["data"]
        if name != "roi" and (
            isinstance(value, Mapping) or (isinstance(value, list) and value and isinstance(value[0], Mapping))
        ):
            yield from _values(value, (*path, *groups, name) if name != "header" else path)
        elif value is not None:
            yield (*path, *groups), _MEANINGS.get(name, f"?{key}"), value


def _refuse_weighty(names: list[str]) -> None:
    for name in names:
        plain = re.sub(r"[^a-z]", "", name.lower().rpartition(".")[2])
        if _WEIGHTY.search(plain) or difflib.get_close_matches(plain, _OWN_NAMES, 1, 0.82):
            raise BadCameraError(
                f"unknown camera field {name!r:.40} may change the answer; remove it, or use one of depth_unit, "
                "distortion, mirrored, is_range, max_depth, cropped, camera_to_world, width and height"
            )


@dataclass(frozen=True, eq=False)
class _Camera:
    name: str
    values: dict[str, Any]

    @property
    def rank(self) -> int:
        """Depth's own is best, and one that is called colour is the last resort."""
        words = f"{self.name} {self.values.get('label', '')}".lower()
        return 0 if "depth" in words else _COLOUR_RANK if _COLOUR.search(words) else 1

    def fields(self, size: Size | None) -> Fields:
        _refuse_weighty([name[1:] for name in self.values if name[0] == "?"])
        return camera_fields(self.values, size)


def _cameras(tree: Any) -> list[_Camera]:
    """A camera also has its ancestors' values, and any that all the groups without a camera agree on."""
    groups: dict[_Path, dict[str, Any]] = {}
    for count, (path, meaning, value) in enumerate(_values(tree) if isinstance(tree, Mapping | list) else ()):
        if count > _MOST_VALUES:
            raise BadCameraError(f"the camera file has over {_MOST_VALUES} values; {FORMS}")
        known = groups.setdefault(path, {}).setdefault(meaning, value)
        if known is not value and meaning not in ("label", "model") and meaning[0] != "?" and str(known) != str(value):
            raise BadCameraError(f"the camera's {meaning} is given under two names, and they differ; keep one")
    lenses = {
        path for path, own in groups.items() if own.keys() & {"fx", "focal", "matrix", "projection", "azure", "rays"}
    }
    shared: dict[str, list[Any]] = {}
    for path in groups.keys() - lenses:
        for meaning, value in groups[path].items() if not _COLOUR.search(" ".join(path)) else ():
            shared.setdefault(meaning, []).append(value)
    agreed = {m: v[0] for m, v in shared.items() if m != "label" and m[0] != "?" and len(set(map(str, v))) == 1}
    for meaning in {"depth_unit", "depth_scale"} & shared.keys() - agreed.keys():
        if not any(meaning in groups.get(path[:end], ()) for path in lenses for end in range(len(path) + 1)):
            raise BadCameraError("the file gives several depth scales; keep the one of these frames")
    cameras = []
    for path in sorted(lenses):
        above = [groups.get(path[:end], {}) for end in range(len(path)) if path[:end] not in lenses]
        # A camera at the top may be the colour one, beside a group for depth; its lens holds only for itself.
        common = {meaning: value for meaning, value in groups.get((), {}).items() if meaning in _OF_ALL_CAMERAS}
        values = {meaning: value for own in (agreed, common, *above, groups[path]) for meaning, value in own.items()}
        cameras.append(_Camera(".".join(path), values))
    return cameras


class Calibration:
    """The cameras in one file."""

    def __init__(self, tree: Any) -> None:
        self._color: Fields = {}
        if isinstance(tree, Mapping) and isinstance(tree.get("color"), Mapping) and "depth_to_color" in tree["color"]:
            self._color, tree = {"color": tree["color"]}, {key: tree[key] for key in tree if key != "color"}
        if not (cameras := _cameras(tree)):
            raise BadCameraError(f"the file holds no focal length and no intrinsic matrix; {FORMS}")
        best = min(camera.rank for camera in cameras)
        self._cameras = [camera for camera in cameras if camera.rank == best]
        self._colors = [camera for camera in cameras if best < camera.rank == _COLOUR_RANK]

    def has_unplaced_color(self, size: Size) -> bool:
        """Whether it describes a colour camera, without its pose, that sees otherwise than this size of depth's."""
        if self._color or not self._colors:
            return False
        try:
            lenses = [self.fields(size), *(camera.fields(None) for camera in self._colors)]
            depth, *colors = (np.divide([lens["fx"], lens["fy"]], [lens["cx"], lens["cy"]]) for lens in lenses)
        except (BadCameraError, KeyError):
            return True
        return not any(np.allclose(color, depth, rtol=0.005) for color in colors)

    def fields(self, size: Size | None) -> Fields:
        """`Camera`'s arguments for frames of this width and height."""
        return self._depth_fields(size) | self._color

    def _depth_fields(self, size: Size | None) -> Fields:
        if len(self._cameras) == 1:
            return self._cameras[0].fields(size)
        fitting: dict[str, tuple[str, Fields]] = {}
        for camera in self._cameras:
            if size is None or stated_size(camera.values) in (size, None):
                fields = camera.fields(size)
                fitting.setdefault(str(fields), (camera.name, fields))
            if len(fitting) > _MOST_NAMED:
                break
        if len(fitting) == 1:
            return next(iter(fitting.values()))[1]
        names = ", ".join([name for name, _ in fitting.values()] or [c.name for c in self._cameras[:_MOST_NAMED]])
        if not fitting and size:
            raise BadCameraError(
                f"none of its cameras ({names:.200}) is for {size[0]}x{size[1]} frames; give that mode's"
            )
        raise BadCameraError(f"it has several cameras that may be the depth's ({names:.200}); keep only that one")
