"""RealSense .bag files, and ROS 1 and ROS 2 bags."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from handvox.errors import BadCameraError, BadFrameError, BadOptionError, HandvoxError, needs_extra
from handvox.frames.camera import Camera
from handvox.frames.camera_files import from_camera_info
from handvox.frames.frame import Frame
from handvox.frames.limits import NOT_DEPTH, check_size
from handvox.frames.sources.entry import Entry

_IMAGE, _CAMERA_INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


def bag_entries(path: Path, camera: Camera | None, topic: str | None) -> Iterator[Entry]:
    with needs_extra("recordings"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            topic = _depth_topic(bag, topic)
            camera = camera or _camera(bag, topic)
            for index, (connection, received_ns, data) in enumerate(bag.messages(bag.topics[topic].connections)):
                name = f"{path.name}#{index}"
                yield Entry(name, partial(_frame, bag.deserialize(data, connection.msgtype), received_ns, camera, name))
    except HandvoxError:
        raise
    except Exception as error:  # each storage format has errors of its own
        raise BadFrameError(f"{path} is truncated or is not a bag ({error}); record or reindex it again") from error


def _depth_topic(bag: Any, wanted: str | None) -> str:
    images: list[str] = sorted(name for name, topic in bag.topics.items() if topic.msgtype == _IMAGE)
    likely = (
        [name for name in images if name == wanted] if wanted else [n for n in images if "depth" in n.lower()] or images
    )
    if len(likely) != 1:
        raise BadOptionError(
            f"choose the bag's depth images with --topic; its image topics are: {', '.join(images) or 'none'}"
        )
    return likely[0]


def _first_near(bag: Any, topic: str, names: list[str], within: int) -> Any:
    """The first message on the one of `names` that lies nearest to `topic`, no more than `within` levels up."""
    for parent in list(PurePosixPath(topic).parents)[:within]:
        for name in sorted(names, key=len):
            if PurePosixPath(name).is_relative_to(parent):
                for connection, _, data in bag.messages(bag.topics[name].connections):
                    return bag.deserialize(data, connection.msgtype)
    return None


def _camera(bag: Any, topic: str) -> Camera:
    infos = [name for name, other in bag.topics.items() if other.msgtype == _CAMERA_INFO]
    # RealSense keeps .../Depth_0/image/data beside .../Depth_0/info; in ROS the two topics are siblings.
    info = _first_near(bag, topic, infos, 2 if topic.endswith("/image/data") else 1)
    if info is None:
        raise BadCameraError(f"the bag has no camera_info beside {topic}; pass --camera FILE")
    unit = _first_near(bag, topic, [name for name in bag.topics if name.endswith("/Depth Units/value")], 3)
    values = {key.lower(): value for key, value in vars(info).items()}
    if "rect" in PurePosixPath(topic).name:  # already undistorted, to the projection matrix
        values |= {"d": None, "k": values["p"].reshape(3, 4)[:, :3] if values["p"].any() else values["k"]}
    return Camera.of(from_camera_info(values, None if unit is None else float(f"{unit.data:.6g}")))


def _frame(image: Any, received_ns: int, camera: Camera, name: str) -> Frame:
    if image.encoding not in _TYPES:
        raise BadFrameError(f"the image is {image.encoding!r:.20}: {NOT_DEPTH}")
    check_size(image.width, image.height)
    dtype = np.dtype((">" if image.is_bigendian else "<") + _TYPES[image.encoding])
    if len(image.data) != image.step * image.height or image.step < image.width * dtype.itemsize:
        raise BadFrameError(
            f"the image has {len(image.data)} bytes, which is not {image.height} rows of {image.width} pixels"
        )
    depth = np.ndarray((image.height, image.width), dtype, image.data, strides=(image.step, dtype.itemsize))
    stamp_s = image.header.stamp.sec + image.header.stamp.nanosec / 1e9
    return Frame(depth, stamp_s or received_ns / 1e9, camera=camera, source=name)
