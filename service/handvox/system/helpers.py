"""Threads that take some of a caller's small jobs, so that one frame can use several cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache, partial
from queue import SimpleQueue
from typing import Any


def _help(offers: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        offers.get()()


@cache
def _offers(_process: int, helpers: int) -> SimpleQueue[Callable[[], None]]:
    """A forked process starts its own. Unlike an executor's threads, these still work once the main one has ended."""
    offers = SimpleQueue[Callable[[], None]]()
    for _ in range(helpers):
        threading.Thread(target=_help, args=[offers], name="handvox-helper", daemon=True).start()
    return offers


def _work_on[Item](work: Callable[[Item], Any], left: list[tuple[Item, Future[Any]]]) -> None:
    while True:
        try:
            item, outcome = left.pop()
        except IndexError:
            return
        try:
            outcome.set_result(work(item))
        except Exception as error:
            outcome.set_exception(error)


def shared_map[Item, Answer](work: Callable[[Item], Answer], items: Sequence[Item], threads: int) -> list[Answer]:
    """`work` on each item, on up to so many threads. The caller is one, and waits for no helper that has not begun."""
    if (helpers := min(threads, len(items)) - 1) < 1:
        return [*map(work, items)]
    outcomes = [Future[Answer]() for _ in items]
    work_on_them = partial(_work_on, work, [*zip(items, outcomes, strict=True)])
    for _ in range(helpers):
        _offers(os.getpid(), threads - 1).put(work_on_them)
    work_on_them()
    return [outcome.result() for outcome in outcomes]
