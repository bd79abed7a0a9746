"""What every reader gives: labelled frames, read one at a time, in the camera's space and in metres."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import BadDataError, BadOptionError, HandvoxError
from handvox.frames.camera import Camera
from handvox.frames.color_view import ColorView
from handvox.frames.frame import Frame
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.hand.layout import Layout
from handvox.hand.model import PosedHand
from handvox.numerics.arrays import Array, Floats
from handvox.pipeline.config import PipelineConfig

_SMALLEST_HAND_M, _LARGEST_HAND_M, _FARTHEST_M = 0.03, 0.5, 10


@dataclass(frozen=True, eq=False)
class Truth:
    """One labelled hand, as the picture shows it."""

    joints_m: Floats  # (J, 3)
    is_right: bool
    vertices_m: Floats | None = None
    model: PosedHand | None = None  # of a hand that we rendered

    def __post_init__(self) -> None:
        span_m, farthest_m = np.ptp(self.joints_m, axis=0).max(), abs(self.joints_m).max()
        if not (_SMALLEST_HAND_M < span_m < _LARGEST_HAND_M and farthest_m < _FARTHEST_M):
            raise BadDataError(f"its joints span {span_m:.3g} m, which is no hand; check the labels' unit")

    @classmethod
    def of(cls, hand: PosedHand, *, mesh: bool = True) -> "Truth":
        return cls(hand.joints_m, hand.is_right, hand.vertices_m() if mesh else None, hand)


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    depth: DepthImage
    hands: list[Truth]  # the first is the one that is scored; a challenge's test frames have none
    box: Floats | None = None  # the data set's own: corner pixels (2, 2)
    beside: ColorView | None = None  # its picture


@dataclass(frozen=True, eq=False)
class Answer:
    """A model's joints and vertices for one frame; None for a miss."""

    name: str
    joints_m: Floats | None = None
    vertices_m: Floats | None = None
    pixels: Floats | None = None  # in a picture


@dataclass(frozen=True, eq=False)
class Dataset[Item]:  # of an Example of depth, or a Photo
    title: str
    split: str
    layout: Layout  # without faces if the set has no meshes
    count: int
    read: Callable[[int], Item]
    own_convention: bool = False  # its joints sit where handvox's hand model has them
    labelled: bool = True
    pictures: bool = False
    submit: Callable[[Sequence[Answer], Path], Path] | None = field(default=None, repr=False)  # writes into a folder

    def __post_init__(self) -> None:
        if not self.count:
            raise BadDataError(f"the {self.split} split of this {self.title} folder has no frames")

    def check_suits(self, pipeline: PipelineConfig, cure: str) -> None:
        """`cure` takes the name of the model that reads this set's frames."""
        holds, modality = ("pictures", "color") if self.pictures else ("depth frames", "depth")
        if pipeline.modality != modality:
            raise BadOptionError(f"the data set holds {holds}; {cure.format(modality)}")

    def spaced(self, most: int | None = None) -> Iterator[Item]:
        """All frames, or this many at even steps."""
        wanted = min(most or self.count, self.count)
        return (self.read(step * self.count // wanted) for step in range(wanted))


def depth_image(values: Array, camera: Camera) -> DepthImage:
    return View.of(Frame(values), camera).depth


def choose_split(title: str, asked: str, splits: Sequence[str]) -> str:
    """`test` stands for the challenge where a set has no labelled test frames."""
    asked = "challenge" if asked == "test" and "test" not in splits else asked
    if asked not in splits:
        raise BadOptionError(f"{title} has the splits {', '.join(splits)}, not {asked!r:.40}")
    return asked


def leave_one_out(title: str, asked: str, names: Sequence[str], default: int) -> tuple[str, list[str]]:
    """A split's full name, and its members. `test-NAME` is that one, and `train-NAME` all the others."""
    splits = [part + ending for part in ("train", "test") for ending in ("", *(f"-{name}" for name in names))]
    part, _, left_out = choose_split(title, asked, splits).partition("-")
    left_out = left_out or names[default]
    return f"{part}-{left_out}", [name for name in names if (name == left_out) == (part == "test")]


def needed(path: Path, title: str) -> Path:
    if not path.exists():
        raise BadDataError(f"{path} is missing, and a {title} folder has it; unpack the whole data set there")
    return path


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Name the file or line in whatever goes wrong with it."""
    try:
        yield
    except (HandvoxError, OSError, ValueError, KeyError, IndexError, TypeError, EOFError) as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise BadDataError(f"{what}: {'it has no ' if isinstance(error, KeyError) else ''}{reason}") from None


class NamedRows(Sequence[tuple[str, Floats]]):
    """A text file's lines, each a name and some numbers, which are parsed when they are asked for."""

    def __init__(self, path: Path, counts: tuple[int, ...], *, named: bool = True, skip: int = 0) -> None:
        self._path, self._counts, self._named = path, counts, named
        with reading(path), path.open(encoding="utf-8-sig") as file:
            self._lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()][skip:]

    def __len__(self) -> int:
        return len(self._lines)

    def name(self, index: int) -> str:
        return re.split(r"[\s,]", self._lines[index][1].strip(), maxsplit=1)[0]

    def __getitem__(self, index: Any) -> Any:
        number, line = self._lines[index]
        words = line.replace(",", " ").split()
        with reading(f"{self._path} line {number}"):
            values = np.array(words[self._named :], float)
            if len(values) not in self._counts or not np.isfinite(values).all():
                wanted = f"{'a name and ' * self._named}{self._counts[0]} finite numbers"
                raise BadDataError(f"expected {wanted}, and found {len(values)} values")
        return words[0], values
