"""Messages for the person at the terminal. Results go to standard output, and these to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def printable(text: str) -> str:
    """Control characters in a file's name are shown, not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    tell(f"handvox: {message}")


@contextmanager
def progress(description: str, total: int | None = None, unit: str | None = None) -> Iterator[Callable[[], None]]:
    """On a terminal, a bar that goes when the work ends. The function counts one more `unit`."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    counts: list[Any] = [MofNCompleteColumn() if total else "{task.completed}", unit] if unit else []
    times: list[Any] = [TimeRemainingColumn(), "left"] if total else [TimeElapsedColumn()]
    with Progress(
        description,
        BarColumn(),
        *counts,
        *times,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)


@contextmanager
def compiling_explained() -> Iterator[None]:
    """On a terminal, say why the first run waits, when Numba finds a kernel missing from its cache."""
    if not sys.stderr.isatty():
        yield
        return
    from numba.core import event

    class Notice(event.Listener):
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                tell("Compiling kernels for this machine. It takes up to a minute, and later runs start at once.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
