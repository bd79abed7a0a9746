"""RealSense recordings, and ROS 1 and ROS 2 bags."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import Any

from handvox.errors import BadCameraError, BadFrameError, BadOptionError, HandvoxError, needs_extra
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame, as_depth
from handvox.frames.intrinsics import Intrinsics
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.folders import is_ros2_bag, recordings_in
from handvox.frames.sources.ros_images import depth_of, holds_depth

_IMAGES, _CAMERA_INFO = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"), "sensor_msgs/msg/CameraInfo"
_TRANSPORT = re.compile(r"/(compressed(Depth)?|zstd)$")
_COLOUR, _ALIGNED = re.compile(r"colou?r|rgb(?!d)", re.IGNORECASE), re.compile(r"align|regist|to_(colou?r|rgb)")
_REALSENSE_IMAGE = re.compile(r"(/device_\d+/sensor_\d+)/(Depth_\d+)/image/data")
_UNIT_BYTES = 4  # that recent RealSense .bag files put after each image, undeclared


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needs_extra("recordings"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

    if path.is_file() and is_ros2_bag(path.parent) and recordings_in(path.parent) == [path] and path.suffix != ".bag":
        path = path.parent  # only its metadata says how the messages are compressed
    with tempfile.TemporaryDirectory() as scratch:
        if path.is_file() and path.suffix != path.suffix.lower():  # the reader goes by the extension, in lower case
            (link := Path(scratch, "recording" + path.suffix.lower())).symlink_to(path.absolute())
            path = link
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            yield bag


def _messages(bag: Any, topic: str) -> Iterator[tuple[Any, int]]:
    """Each with the time at which it was received, in nanoseconds."""
    from rosbags.highlevel import AnyReaderError

    for connection, received_ns, data in bag.messages(bag.topics[topic].connections):
        try:
            message = bag.deserialize(data, connection.msgtype)
        except AnyReaderError:
            message = bag.deserialize(data[:-_UNIT_BYTES], connection.msgtype)
        yield message, received_ns


def _first(bag: Any, topic: str) -> Any:
    return next(_messages(bag, topic), (None,))[0] if topic in bag.topics else None


def bag_entries(path: Path, intrinsics: Intrinsics | None, topic: str | None) -> Iterator[Entry]:
    try:
        with _opened(path) as bag:
            topic = _depth_topic(bag, topic)
            unit_m = _unit_m(bag, topic)
            intrinsics = _with_unit(intrinsics or _intrinsics(bag, topic), unit_m)
            for index, (image, received_ns) in enumerate(_messages(bag, topic)):
                name = f"{path.name}#{index}"
                yield Entry(name, partial(_frame, image, received_ns, intrinsics, name))
    except HandvoxError:
        raise
    except Exception as error:  # each storage format has errors of its own
        raise BadFrameError(f"{path} is truncated or is not a bag ({error}); record or reindex it again") from error


def _depth_topic(bag: Any, wanted: str | None) -> str:
    images: list[str] = sorted(
        name for name, topic in bag.topics.items() if topic.msgtype in _IMAGES and topic.msgcount
    )
    if wanted:
        likely = [name for name in images if name.strip("/") == wanted.strip("/")]
    else:
        possible = [name for name in images if holds_depth(_first(bag, name))]
        possible = [name for name in possible if "depth" in name.lower()] or possible
        likely = [*{_TRANSPORT.sub("", name): name for name in reversed(possible)}.values()]  # a raw topic comes first
    if len(likely) != 1:
        problem = (
            "choose the bag's depth images with --topic"
            if likely or wanted
            else "the bag has no 16-bit or float images"
        )
        raise BadOptionError(f"{problem}; its image topics are: {', '.join(images) or 'none'}")
    return likely[0]


def _unit_m(bag: Any, topic: str) -> float | None:
    """A RealSense recording's own."""
    if not (realsense := _REALSENSE_IMAGE.match(topic)):
        return None
    units = (_first(bag, f"{realsense[1]}/option/Depth{gap}Units/value") for gap in "_ ")
    return next((float(f"{float(unit.data):.6g}") for unit in units if unit), None)


def _with_unit(intrinsics: Intrinsics, unit_m: float | None) -> Intrinsics:
    """The recording's unit holds for a camera that states none."""

    @lru_cache(maxsize=4)
    def camera(size: tuple[int, int] | None) -> Camera:
        return replace(own := intrinsics(size), depth_unit=own.depth_unit or unit_m)

    return camera


def _info_topic(bag: Any, topic: str) -> str:
    """The depth's own `camera_info`: its nearest sibling or, for depth that is aligned to colour, the colour's."""
    image = PurePosixPath(_TRANSPORT.sub("", topic).removesuffix("/data"))
    infos = [name for name, other in bag.topics.items() if other.msgtype == _CAMERA_INFO and other.msgcount]
    siblings = [name for name in infos if PurePosixPath(name).is_relative_to(image.parent)]
    likely = [name for name in siblings if not _COLOUR.search(name.removeprefix(str(image.parent)))]
    if not likely and (_ALIGNED.search(topic) or _COLOUR.search(_first(bag, topic).header.frame_id)):
        likely = [name for name in infos if _COLOUR.search(name)]
    nearness = {
        name: (sum(1 for _ in takewhile(bool, map(eq, name, topic))), "depth" in name.lower()) for name in likely
    }
    nearest = [name for name in likely if nearness[name] == max(nearness.values())]
    if not nearest:
        raise BadCameraError(f"the bag has no camera_info beside {topic}; pass --camera FILE")
    if len(nearest) > 1:
        raise BadCameraError(f"any of {', '.join(nearest)} may belong to {topic}; pass --camera FILE")
    return str(nearest[0])


def _intrinsics(bag: Any, topic: str) -> Intrinsics:
    realsense = _REALSENSE_IMAGE.match(topic)
    if realsense and (text := _first(bag, f"{realsense[1]}/{realsense[2]}/camera_info")):
        values = dict(pair.partition("=")[::2] for pair in text.data.split(";") if pair)
    else:
        info = _first(bag, _info_topic(bag, topic))
        values = {key.lower(): value for key, value in vars(info).items()} | {"header": None, "roi": vars(info.roi)}
        if "rect" in PurePosixPath(_TRANSPORT.sub("", topic)).name:  # already undistorted, to the projection matrix
            values |= {"d": None, "distortion_model": None, "k": None if values["p"].any() else values["k"]}
    calibration = Calibration(values)
    return lambda size: Camera(**calibration.fields(size))


def _frame(image: Any, received_ns: int, intrinsics: Intrinsics, name: str) -> Frame:
    depth, stamp = as_depth(depth_of(image)), image.header.stamp
    seconds = stamp.sec + stamp.nanosec / 1e9 or received_ns / 1e9
    return Frame(depth, seconds, camera=intrinsics((depth.shape[1], len(depth))), source=name)
