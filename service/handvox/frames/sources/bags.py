"""RealSense recordings, and ROS 1 and ROS 2 bags."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from handvox.errors import BadCameraError, BadFrameError, BadOptionError, HandvoxError
from handvox.frames.frame import Frame, as_depth
from handvox.frames.intrinsics import Intrinsics
from handvox.frames.sources.bag_cameras import COLOUR, NOT_COLOUR, depth_camera, recorded_color_camera
from handvox.frames.sources.bag_messages import (
    REALSENSE_IMAGE,
    TRANSPORT,
    first,
    messages,
    nearness,
    opened,
    text_values,
    topics_of,
)
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.pairing import Timed, paired, with_picture
from handvox.frames.sources.ros_images import color_of, depth_of, holds_color, holds_depth

_IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"


def bag_entries(path: Path, intrinsics: Intrinsics | None, topic: str | None, color: bool) -> Iterator[Entry]:
    try:
        with opened(path) as bag:
            topic = _depth_topic(bag, topic)
            color_topic = _color_topic(bag, topic) if color else None
            placed = problem = None
            try:
                placed = recorded_color_camera(bag, topic, color_topic) if color_topic else None
            except BadCameraError as error:
                problem = f"{color_topic}: {error}"
            intrinsics = depth_camera(bag, topic, intrinsics, placed)
            pairs = paired(_images(bag, topic, color_topic), has_color=bool(color_topic))
            for index, (depth, picture) in enumerate(pairs):
                name = f"{path.name}#{index}"
                entry = Entry(name, partial(_frame, *depth, intrinsics, name))
                yield with_picture(entry, picture and partial(color_of, picture[0]), lambda _: problem)
    except HandvoxError:
        raise
    except Exception as error:  # each storage format has errors of its own
        raise BadFrameError(f"{path} is truncated or is not a bag ({error}); record or reindex it again") from error


def _depth_topic(bag: Any, wanted: str | None) -> str:
    images = topics_of(bag, *_IMAGES)
    if wanted:
        likely = [name for name in images if name.strip("/") == wanted.strip("/")]
    else:
        possible = [name for name in images if holds_depth(first(bag, name))]
        possible = [name for name in possible if "depth" in name.lower()] or possible
        likely = [*{TRANSPORT.sub("", name): name for name in reversed(possible)}.values()]  # a raw topic comes first
    if len(likely) != 1:
        problem = (
            "choose the bag's depth images with --topic"
            if likely or wanted
            else "the bag has no 16-bit or float images"
        )
        raise BadOptionError(f"{problem}; its image topics are: {', '.join(images) or 'none'}")
    return likely[0]


def _color_topic(bag: Any, depth: str) -> str | None:
    """The colour whose name shares the most folders with the depth's; of those, one that is called colour."""
    ranks = {}
    for name in topics_of(bag, *_IMAGES):
        shared = name[: nearness(name, depth)].rpartition("/")[0]
        # A colour picture inside the depth's own folder, or named after it, is the depth in false colours.
        is_depths = depth.startswith(f"{shared}/image") and "depth" in shared.rpartition("/")[2].lower()
        if not (is_depths or NOT_COLOUR.search(name.removeprefix(shared))) and holds_color(first(bag, name)):
            ranks[name] = len(shared), bool(COLOUR.search(name)), "right" not in name, not TRANSPORT.search(name)
    return max(ranks, key=ranks.__getitem__, default=None)


def _images(bag: Any, depth: str, color: str | None) -> Iterator[Timed[tuple[Any, float]]]:
    """Each image with its header's seconds."""
    topics = [depth, color] if color else [depth]
    exposures = {topic: _exposures(bag, topic) if color else {} for topic in topics}
    for topic, image, received_ns in messages(bag, *topics):
        seconds = image.header.stamp.sec + image.header.stamp.nanosec / 1e9 or received_ns / 1e9
        yield Timed(exposures[topic].get(received_ns, seconds), topic == depth, (image, seconds))


def _exposures(bag: Any, topic: str) -> dict[int, float]:
    """A RealSense .db3 stamps images as they arrive. This gives the camera's own seconds for each such stamp."""
    realsense = REALSENSE_IMAGE.match(topic)
    if not realsense or (notes := f"{realsense['stream']}/image/metadata") not in topics_of(bag, "std_msgs/msg/String"):
        return {}
    times_ms = ((received_ns, text_values(text).get("timestamp")) for _, text, received_ns in messages(bag, notes))
    return {received_ns: float(time_ms) / 1000 for received_ns, time_ms in times_ms if time_ms}


def _frame(image: Any, seconds: float, intrinsics: Intrinsics, name: str) -> Frame:
    depth = as_depth(depth_of(image))
    return Frame(depth, seconds, camera=intrinsics((depth.shape[1], len(depth))), source=name)
