"""Opens a command's output file, so that it is written whole and replaces only our own."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from handvox.errors import BadOptionError
from handvox.system.files import staged

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def check_replaceable(path: Path, flag: str, is_own: Callable[[Path], bool]) -> None:
    """Labels start as results, and are then corrected."""
    if path.is_file() and (path.stem.lower() == "labels" or (path.stat().st_size and not is_own(path))):
        raise BadOptionError(
            f"{path} exists, and may be labels or other work; choose another {flag}, or give --overwrite"
        )


@contextmanager
def _stops_unwinding() -> Iterator[None]:
    """So that `kill` and a closed terminal end a run as tidily as Ctrl-C does. `nohup` is respected."""
    with ExitStack() as stack:
        for stop in (stop for stop in _STOPS if signal.getsignal(stop) == signal.SIG_DFL):
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, stop, signal.SIG_DFL)
        yield


@contextmanager
def whole_file(path: Path, *, followed: bool = False) -> Iterator[BinaryIO]:
    """An earlier file stays until the new one is whole. A new file that is to be `followed` is written in place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _stops_unwinding():
        if not path.is_file() and (followed or path.exists()):  # or a pipe or a device
            with path.open("wb") as file:
                yield file
        else:
            path = path.resolve()
            with staged(path.parent) as stage, (stage / path.name).open("wb") as file:
                yield file
