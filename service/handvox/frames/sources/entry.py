"""What every source yields."""

from collections.abc import Callable
from dataclasses import dataclass

from handvox.frames.frame import Frame


@dataclass(frozen=True)
class Entry:
    """A frame that is not yet decoded, so that a bad one can be refused alone, and many decoded at once."""

    name: str
    load: Callable[[], Frame]
    load_depth: Callable[[], Frame] | None = None  # of a frame that has a picture beside its depth: without that
