"""What every source yields."""

from collections.abc import Callable
from dataclasses import dataclass

from handvox.frames.frame import Frame


@dataclass(frozen=True)
class Entry:
    """A frame that is not yet decoded, so that a bad one can be refused alone, and many decoded at once."""

    name: str
    load: Callable[[], Frame]
    has_color: bool = False  # beside its depth
