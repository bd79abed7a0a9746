"""What every interface answers. Lengths are metres, in the result's `space` and the request's `axes`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from handvox.errors import HandvoxError
from handvox.numerics.arrays import Array, Floats, Integers
from handvox.options import Axes, Side


def array_field(*shape: int, dtype: str = "<f4", **default: Any) -> Any:
    return field(metadata={"shape": shape, "dtype": dtype}, **default)


@dataclass(frozen=True, eq=False)
class OpenXRHand:
    """The 26 joints of XR_EXT_hand_tracking, in its order."""

    positions: Floats = array_field(-1, 3)
    rotations: Floats = array_field(-1, 4)  # quaternions: x, y, z, w
    radii: Floats = array_field(-1)


@dataclass(frozen=True, eq=False)
class Gestures:
    pinch_distance: float  # between the skin of the thumb's and the index finger's tips
    pinch_strength: float  # 0 open or in a fist, 1 touching
    grab_strength: float  # 0 flat, 1 fist
    pinching: bool  # the thumb's tip meets the index finger's
    grabbing: bool  # the fingers are closed, or around something; never while pinching
    palm_normal: Floats = array_field(3)  # out of the palm
    palm_velocity: Floats | None = array_field(3, default=None)  # metres a second; needs tracking and timestamps


@dataclass(frozen=True)
class JointAngles:
    """Radians from a flat hand, with the same signs on both hands."""

    flexion: float  # towards the palm
    spread: float  # towards the little finger


@dataclass(frozen=True, eq=False)
class Occupancy:
    values: Array = array_field(64, 64, 64, dtype="u1")  # [k, j, i]: the chance of being inside the hand, times 255
    grid_to_space: Floats = array_field(4, 4)  # takes (i, j, k, 1) to that voxel's centre


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Floats = array_field(-1, 3)  # spread over all of the skin, the hidden side too
    parts: Integers = array_field(-1, dtype="<i4")  # 0 is the palm, and 1 to 5 the thumb to the little finger


@dataclass(frozen=True, eq=False)
class Hand:
    side: Side
    score: float  # the chance that this is a hand
    joints: Floats = array_field(-1, 3)  # (21, 3) in MediaPipe's order, unless the model has another skeleton
    pixels: Floats = array_field(-1, 2)  # (21, 2): column and row in the frame as it was given
    confidence: Floats = array_field(-1)  # (21,): 0.5 where the expected error is 10 mm, and 0.8 at 5 mm
    id: int | None = None  # in a stream: the same while it is the same hand
    vertices: Floats | None = array_field(-1, 3, default=None)
    openxr: OpenXRHand | None = None
    gestures: Gestures | None = None
    occupancy: Occupancy | None = None
    cloud: Cloud | None = None
    angles: dict[str, JointAngles] | None = None  # by the joint's name: all but the wrist and the tips


@dataclass(frozen=True)
class Refusal:
    code: str
    message: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    source: str | None = None  # the file that the frame came from
    model: str
    space: Literal["camera", "world", "wrist"]
    axes: Axes | None = None  # those of the request; a refused frame has none
    frame: int | None = None  # in a stream: the frame's number, from 0
    timestamp: float | None = None  # the frame's own, in seconds
    skipped: int | None = None  # in a served stream: frames passed over since the last result
    hands: list[Hand]
    reason: str | None = None  # why there are no hands
    error: Refusal | None = None  # in a stream or a folder: this frame was refused, and the next will be tried

    @classmethod
    def refused(cls, error: HandvoxError, model: str, **known: Any) -> "Result":
        return cls(model=model, space="camera", hands=[], error=Refusal(error.code, str(error)), **known)
