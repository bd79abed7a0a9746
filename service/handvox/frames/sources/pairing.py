"""Joins depth frames with their pictures, in time and in space."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from handvox.errors import BadCameraError, HandvoxError
from handvox.frames.camera import ColorCamera
from handvox.frames.camera_fields import Fields
from handvox.frames.frame import Frame
from handvox.frames.sources.entry import Entry
from handvox.numerics.arrays import Array, Floats

MOST_APART_S = 0.02  # a little over half a frame at 30 a second; a quick hand moves a finger's width in this time
_MOST_WAITING = 30  # frames by which one stream may be stored behind the other


class UnmatchedColorError(BadCameraError):
    """The source has colour, but nothing says which of its pixels show which of the depth's."""


@dataclass(frozen=True)
class Timed[Image]:
    seconds: float
    is_depth: bool
    image: Image


def paired[Image](images: Iterable[Timed[Image]], *, has_color: bool) -> Iterator[tuple[Image, Image | None]]:
    """Each depth image, in order, with the picture nearest in time, or None if none is near enough."""
    depths: deque[Timed[Image]] = deque()
    pictures: deque[Timed[Image]] = deque(maxlen=_MOST_WAITING)

    def oldest() -> tuple[Image, Image | None]:
        depth = depths.popleft()
        while pictures and pictures[0].seconds < depth.seconds - MOST_APART_S:
            pictures.popleft()
        near = [picture for picture in pictures if abs(picture.seconds - depth.seconds) <= MOST_APART_S]
        return depth.image, min(near, key=lambda picture: abs(picture.seconds - depth.seconds)).image if near else None

    try:
        for timed in images:
            (depths if timed.is_depth else pictures).append(timed)
            # Once a later picture has come, no nearer one will.
            while len(depths) > _MOST_WAITING or (
                depths and (not has_color or (pictures and pictures[-1].seconds >= depths[0].seconds))
            ):
                yield oldest()
    except Exception:  # a recording that breaks off still gives all the depth before the break
        yield from (oldest() for _ in range(len(depths)))
        raise
    yield from (oldest() for _ in range(len(depths)))


def with_picture(entry: Entry, picture: Callable[[], Array] | None, unaligned: Callable[[Frame], str | None]) -> Entry:
    """`picture` decodes the frame's colour. `unaligned` says why that would need a colour camera, if it would."""
    return Entry(entry.name, partial(_both, entry.load, picture, unaligned), entry.load) if picture else entry


def _both(load: Callable[[], Frame], picture: Callable[[], Array], unaligned: Callable[[Frame], str | None]) -> Frame:
    frame = load()
    if not (frame.camera and frame.camera.color) and (why := unaligned(frame)):
        raise UnmatchedColorError(why)
    try:
        return replace(frame, color=picture())
    except HandvoxError as error:
        raise type(error)(f"its picture: {error}") from None


def from_columns(rotation: Any, translation: Any) -> Floats:
    """A (4, 4) pose from a rotation that is stored column by column, as RealSense stores it."""
    pose = np.eye(4)
    pose[:3] = np.c_[np.array(rotation, float).reshape(3, 3).T, np.array(translation, float)]
    return pose


def color_camera(lens: Fields, depth_to_color: Floats) -> ColorCamera:
    """`lens` is `Camera`'s arguments."""
    if "rays" in lens:
        raise UnmatchedColorError("the colour camera has a fisheye lens, which is not read")
    values: Fields = {name: lens.get(name) for name in ("fx", "fy", "cx", "cy", "width", "height", "distortion")}
    return ColorCamera(**values, depth_to_color=depth_to_color)
