"""Where a bag says that its colour camera is, seen from its depth camera."""

from typing import Any

import numpy as np

from handvox.frames.sources.bag_messages import REALSENSE_IMAGE, first, messages, text_values
from handvox.frames.sources.pairing import from_columns
from handvox.numerics.arrays import Floats, rotation_matrices, unit

_EXTRINSICS = "/extrinsics/depth_to_color"  # of RealSense's ROS driver


def depth_to_color(bag: Any, depth: str, color: str) -> Floats | None:
    """A (4, 4) pose between two image topics' cameras, or None if the bag has none."""
    if REALSENSE_IMAGE.match(depth):
        (root, to_depth), (color_root, to_color) = (_from_reference(bag, topic) for topic in (depth, color))
        return to_color @ np.linalg.inv(to_depth) if root and root == color_root else None
    frames = [first(bag, topic).header.frame_id.lstrip("/") for topic in (depth, color)]
    parents = _static_transforms(bag)
    (root, from_depth), (color_root, from_color) = (_to_root(parents, frame) for frame in frames)
    if root and root == color_root:
        pose: Floats = np.linalg.inv(from_color) @ from_depth
        return pose
    name = depth.partition("/depth/")[0] + _EXTRINSICS
    extrinsics = first(bag, name) if color.startswith(name.removesuffix(_EXTRINSICS) + "/color/") else None
    return from_columns(extrinsics.rotation, extrinsics.translation) if extrinsics else None


def _matrix(transform: Any) -> Floats:
    """Of a `geometry_msgs/Transform`."""
    turn, shift = transform.rotation, transform.translation
    rotation = rotation_matrices(unit(np.array([turn.x, turn.y, turn.z, turn.w])))
    return from_columns(rotation.T, (shift.x, shift.y, shift.z))


def _from_reference(bag: Any, topic: str) -> tuple[str | None, Floats]:
    """A RealSense recording gives each stream's pose from one stream of reference, which ends the topic's name."""
    realsense = REALSENSE_IMAGE.match(topic)
    names = [name for name in bag.topics if realsense and name.startswith(f"{realsense['stream']}/tf/")]
    if not names or not (message := first(bag, names[0])):
        return None, np.eye(4)
    reference = names[0].rpartition("/")[2]
    if hasattr(message, "rotation"):
        return reference, _matrix(message)
    values = text_values(message)
    return reference, from_columns(values["rotation"].split(","), values["translation"].split(","))


def _static_transforms(bag: Any) -> dict[str, tuple[str, Floats]]:
    """Each frame's parent, and the pose from it to that parent."""
    topics = [name for name in bag.topics if name.endswith("tf_static")]
    stamped = {
        each.child_frame_id.lstrip("/"): each for _, message, _ in messages(bag, *topics) for each in message.transforms
    }
    return {child: (each.header.frame_id.lstrip("/"), _matrix(each.transform)) for child, each in stamped.items()}


def _to_root(parents: dict[str, tuple[str, Floats]], frame: str) -> tuple[str, Floats]:
    pose: Floats = np.eye(4)
    for _ in parents:  # no more steps than that, should the frames form a ring
        if frame not in parents:
            break
        frame, step = parents[frame]
        pose = step @ pose
    return frame, pose
