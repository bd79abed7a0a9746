"""Results as files that other programs open: a table, arrays, an animation or a video."""

from abc import ABC, abstractmethod

from handvox.result import Result


class Writer(ABC):
    @abstractmethod
    def write(self, result: Result) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Make the file whole. A writer that has written each result as it came has nothing left to do."""
