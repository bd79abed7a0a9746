"""What a caller may ask for. Flags, query parameters and the gRPC message all carry these fields."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

from handvox.errors import BadOptionError

Side = Literal["left", "right"]
Registration = Literal["gcn", "nrga++", "nrga", "dispvox", "none"]
Axes = Literal["opencv", "openxr", "unity"]
_CLOUD_POINTS, _HANDS = range(32, 16385), range(1, 17)
HANDS_IN_A_FRAME, HANDS_IN_A_STREAM = 4, 2
_DISTANCES_M = (0.1, 10)


def described(default: Any, description: str) -> Any:
    """A dataclass field with the help text of its flag and query parameter."""
    return field(default=default, metadata={"description": description})


def check_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise BadOptionError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def _check_number(name: str, value: Any, kind: Any, least: float, most: float) -> None:
    if not (isinstance(value, kind) and not isinstance(value, bool) and least <= value <= most):
        raise BadOptionError(
            f"{name} must be a {'whole ' if kind is Integral else ''}number from {least} to {most}, not {value!r:.40}"
        )


@dataclass(frozen=True)
class Options:
    model: str | None = described(
        None, "The model's name or, for `estimate`, its folder. Default: depth, or a server's first."
    )
    side: Side | None = described(None, "Take every hand to be of this side, in place of reading its side.")
    box: tuple[float, ...] | None = described(None, "Look for one hand, in these pixels only: left,top,right,bottom.")
    registration: Registration = described("gcn", "How the surface is fitted to the occupancy.")
    mesh: bool = described(False, "Add the mesh's vertices.")
    openxr: bool = described(False, "Add OpenXR's 26 joints, with rotations and radii.")
    gestures: bool = described(False, "Add pinching and grabbing, their strengths, and the palm's normal and velocity.")
    occupancy: bool = described(False, "Add the 64 x 64 x 64 occupancy.")
    axes: Axes = described("opencv", "opencv: y down, z forward. openxr: y up, z back. unity: y up, z forward.")
    cloud: bool = described(False, "Add a point cloud of the whole hand, labelled by palm and finger.")
    cloud_points: int = described(1024, f"How many points it has, from {_CLOUD_POINTS.start} to {_CLOUD_POINTS[-1]}.")
    max_hands: int | None = described(
        None,
        f"Report only the best so many hands, up to {_HANDS[-1]}. "
        f"Default: {HANDS_IN_A_FRAME}, or {HANDS_IN_A_STREAM} in a stream.",
    )
    min_score: float = described(0.5, "Report only hands with this score or more, from 0 to 1.")
    max_distance: float = described(1.8, "Report only hands whose centre is within this depth, in metres.")
    angles: bool = described(False, "Add each finger joint's flexion and spread, in radians.")

    def __post_init__(self) -> None:
        if self.side is not None:
            check_choice("side", self.side, Side)
        check_choice("registration", self.registration, Registration)
        check_choice("axes", self.axes, Axes)
        _check_number("cloud_points", self.cloud_points, Integral, _CLOUD_POINTS[0], _CLOUD_POINTS[-1])
        if self.max_hands is not None:
            _check_number("max_hands", self.max_hands, Integral, _HANDS[0], _HANDS[-1])
        _check_number("min_score", self.min_score, Real, 0, 1)
        _check_number("max_distance, in metres,", self.max_distance, Real, *_DISTANCES_M)
        if self.box is not None:
            box = parse_numbers("box", self.box)
            if len(box) != 4 or not (box[0] < box[2] and box[1] < box[3]):
                raise BadOptionError(f"box must be left,top,right,bottom with left < right and top < bottom, not {box}")
            object.__setattr__(self, "box", box)

    @property
    def is_right(self) -> bool | None:
        return None if self.side is None else self.side == "right"

    @classmethod
    def of(cls, **values: Any) -> "Options":
        known = [option.name for option in fields(cls)]
        if unknown := sorted(values.keys() - known):
            raise BadOptionError(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
        return cls(**values)


def parse_numbers(name: str, value: Any) -> tuple[float, ...]:
    """Finite numbers, from a sequence or from text with commas or spaces between them."""
    try:
        numbers = tuple(map(float, value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value))
    except (TypeError, ValueError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise BadOptionError(f"{name} must be finite numbers with commas between them, not {value!r:.80}")
    return numbers


def check_api_key(key: str) -> None:
    if "\n" in key or "\r" in key:
        raise BadOptionError("the API key has a newline in it, as a key read from a file often does; remove it")
    if not (key.strip() == key != "" and key.isascii() and key.isprintable()):
        raise BadOptionError("the API key must be printable ASCII, not empty, and without spaces at its ends")
