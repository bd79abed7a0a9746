"""Opens ROS 1 and ROS 2 bags, which RealSense recordings also are, and reads their messages."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from handvox.errors import needs_extra
from handvox.frames.sources.folders import is_ros2_bag, recordings_in

TRANSPORT = re.compile(r"/(compressed(Depth)?|zstd)$")
REALSENSE_IMAGE = re.compile(r"(?P<stream>(?P<sensor>/device_\d+/sensor_\d+)/(Depth|Color)_\d+)/image/data")
_UNIT_BYTES = 4  # that recent RealSense .bag files put after each image, undeclared


@contextmanager
def opened(path: Path) -> Iterator[Any]:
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


def topics_of(bag: Any, *types: str) -> list[str]:
    """Those that have messages of one of these types, in order."""
    return sorted(name for name, topic in bag.topics.items() if topic.msgtype in types and topic.msgcount)


def messages(bag: Any, *topics: str) -> Iterator[tuple[str, Any, int]]:
    """In the order of their arrival, each with its topic and that time, in nanoseconds."""
    from rosbags.highlevel import AnyReaderError

    connections = [connection for topic in topics for connection in bag.topics[topic].connections]
    for connection, received_ns, data in bag.messages(connections) if connections else ():
        try:
            message = bag.deserialize(data, connection.msgtype)
        except AnyReaderError:
            message = bag.deserialize(data[:-_UNIT_BYTES], connection.msgtype)
        yield connection.topic, message, received_ns


def first(bag: Any, topic: str) -> Any:
    return next(messages(bag, topic), (None, None))[1] if topic in bag.topics else None


def text_values(message: Any) -> dict[str, str]:
    """The `name=value;` pairs of a RealSense .db3's string."""
    return dict(pair.partition("=")[::2] for pair in message.data.split(";") if pair)


def nearness(topic: str, other: str) -> int:
    """How many letters two topics start with alike."""
    return sum(1 for _ in takewhile(bool, map(eq, topic, other)))
