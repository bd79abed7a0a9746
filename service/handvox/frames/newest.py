"""How a live stream stays live: one frame waits, and a newer one takes its place."""

import threading
from collections.abc import Iterable, Iterator


class Newest[Item]:
    """A slot between the thread that receives frames and the one that works on them."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.waiting: Item | None = None
        self.ended = self.closed = False
        self.failure: Exception | None = None  # what ended the source
        self._skipped = 0

    def put(self, item: Item) -> Item | None:
        """Returns the item that this one replaces."""
        with self.changed:
            replaced, self.waiting = self.waiting, item
            self._skipped += replaced is not None
            self.changed.notify_all()
            return replaced

    def take(self) -> tuple[Item, int]:
        """The waiting item, and how many were replaced since the last was taken."""
        with self.changed:
            assert self.waiting is not None
            taken, self.waiting, self._skipped = (self.waiting, self._skipped), None, 0
            self.changed.notify_all()
            return taken

    def fill_from(self, source: Iterable[Item], *, live: bool = True) -> None:
        """Read a source on a thread of its own. One that is not `live` waits until each item is taken."""

        def read() -> None:
            try:
                for item in source:
                    with self.changed:
                        self.put(item)
                        self.changed.wait_for(lambda: live or self.closed or self.waiting is None)
                    if self.closed:
                        return
            except Exception as error:
                self.failure = error
            finally:
                with self.changed:
                    self.ended = True
                    self.changed.notify_all()

        threading.Thread(target=read, daemon=True).start()

    def __iter__(self) -> Iterator[tuple[Item, int]]:
        """What `take` gives, until the source ends. Raises what the source raised."""
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.waiting is not None or self.ended)
            if self.waiting is None:
                break
            yield self.take()
        if self.failure:
            raise self.failure

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()
