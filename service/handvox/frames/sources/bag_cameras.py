"""The cameras that a bag describes: its depth's and its colour's."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from handvox.errors import BadCameraError
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera, ColorCamera
from handvox.frames.intrinsics import Intrinsics
from handvox.frames.sources.bag_messages import REALSENSE_IMAGE, TRANSPORT, first, nearness, text_values, topics_of
from handvox.frames.sources.bag_poses import depth_to_color
from handvox.frames.sources.pairing import color_camera

COLOUR = re.compile(r"colou?r|rgb(?!d)", re.IGNORECASE)
NOT_COLOUR = re.compile(r"depth|infra|\bir(\b|_)", re.IGNORECASE)
_ALIGNED = re.compile(r"(align|regist)(?!.*to_infra)|to_(colou?r|rgb)")
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"


def depth_camera(bag: Any, topic: str, given: Intrinsics | None, color: ColorCamera | None) -> Intrinsics:
    """The recording's unit and `color` camera also hold for a given camera that states none."""
    unit_m, intrinsics = _unit_m(bag, topic), given or _depth_intrinsics(bag, topic)

    @lru_cache(maxsize=4)
    def camera(size: tuple[int, int] | None) -> Camera:
        return replace(own := intrinsics(size), depth_unit=own.depth_unit or unit_m, color=own.color or color)

    return camera


def _unit_m(bag: Any, topic: str) -> float | None:
    """A RealSense recording's own."""
    if not (realsense := REALSENSE_IMAGE.match(topic)):
        return None
    units = (first(bag, f"{realsense['sensor']}/option/Depth{gap}Units/value") for gap in "_ ")
    return next((float(f"{float(unit.data):.6g}") for unit in units if unit), None)


def _depth_intrinsics(bag: Any, topic: str) -> Intrinsics:
    """Its own or, for depth that is aligned to colour, the colour's."""
    infos = _infos_beside(bag, topic, COLOUR)
    if not infos and (_ALIGNED.search(topic) or COLOUR.search(first(bag, topic).header.frame_id)):
        infos = [name for name in topics_of(bag, _CAMERA_INFO) if COLOUR.search(name)]
    if not (calibration := _calibration(bag, topic, infos)):
        raise BadCameraError(f"the bag has no camera_info beside {topic}; pass --camera FILE")
    return lambda size: Camera(**calibration.fields(size))


def recorded_color_camera(bag: Any, topic: str, color_topic: str) -> ColorCamera | None:
    """None if the colour is aligned to the depth, and has no calibration of its own."""
    pose = depth_to_color(bag, topic, color_topic)
    if pose is None and _ALIGNED.search(topic):
        pose = np.eye(4)
    if pose is None:
        raise BadCameraError("the bag does not say where its camera is; record /tf_static too, or aligned depth")
    if calibration := _calibration(bag, color_topic, _infos_beside(bag, color_topic, NOT_COLOUR)):
        return color_camera(calibration.fields(None), pose)
    if not np.allclose(pose, np.eye(4)):
        raise BadCameraError("the bag has no camera_info beside it; record that too")
    return None


def _infos_beside(bag: Any, topic: str, other_kind: re.Pattern[str]) -> list[str]:
    parent = PurePosixPath(TRANSPORT.sub("", topic).removesuffix("/data")).parent
    siblings = [name for name in topics_of(bag, _CAMERA_INFO) if PurePosixPath(name).is_relative_to(parent)]
    return [name for name in siblings if not other_kind.search(name.removeprefix(str(parent)))]


def _calibration(bag: Any, topic: str, infos: list[str]) -> Calibration | None:
    """An image topic's, from the nearest of these `camera_info` topics."""
    realsense = REALSENSE_IMAGE.match(topic)
    if realsense and (text := first(bag, f"{realsense['stream']}/camera_info")):
        return Calibration(text_values(text))
    ranks = {name: (nearness(name, topic), "depth" in name.lower()) for name in infos}
    if not (nearest := [name for name in infos if ranks[name] == max(ranks.values())]):
        return None
    if len(nearest) > 1:
        raise BadCameraError(f"any of {', '.join(nearest)} may belong to {topic}; pass --camera FILE")
    info = first(bag, nearest[0])
    values = {key.lower(): value for key, value in vars(info).items()}
    values.update(header=None, roi=vars(info.roi))
    if "rect" in PurePosixPath(TRANSPORT.sub("", topic)).name:  # already undistorted, to the projection matrix
        values |= {"d": None, "distortion_model": None, "k": None if values["p"].any() else values["k"]}
    return Calibration(values)
