"""Runs pipelines on a backend.

The pipeline is written as generators that yield each call to the backend and are sent its answer. So one copy of
the logic serves one frame at a time or many in step, whose calls to the same graph become one batch.
"""

from collections.abc import Callable, Generator, Sequence
from time import perf_counter
from typing import Any, TypeVar

from handvox.backends.base import Backend, Buffers, Call, Run, Voxelize

_T = TypeVar("_T")
Steps = Generator[Call, Buffers, _T]
Observer = Callable[[str, float, int], None]  # a stage, its seconds, and how many frames shared them

HOST = "host"  # the stage name of all that is not a backend's: decoding, placing cubes, fitting, skinning, outputs


def run_together(
    backend: Backend, pipelines: Sequence[Steps[_T]], observe: Observer | None = None
) -> list[_T | Exception]:
    """Each pipeline's result, or the error that it raised, which harms no other."""
    outcomes: dict[int, _T | Exception] = {}
    waiting: dict[int, Call] = {}
    host_s = 0.0

    def advance(index: int, answer: Any) -> None:
        try:
            waiting[index] = pipelines[index].send(answer)
        except StopIteration as done:
            outcomes[index] = done.value
        except Exception as error:
            outcomes[index] = error

    answers: list[tuple[int, Buffers | None]] = [(index, None) for index in range(len(pipelines))]
    while True:
        started = perf_counter()
        for index, answer in answers:
            advance(index, answer)
        called = perf_counter()
        host_s += called - started
        if not waiting:
            break
        name = next(iter(waiting.values())).name
        calls = {index: waiting.pop(index) for index, call in list(waiting.items()) if call.name == name}
        if name == Voxelize.name:
            buffers = backend.voxelize([call for call in calls.values() if isinstance(call, Voxelize)])
        else:
            buffers = backend.run([call for call in calls.values() if isinstance(call, Run)])
        answers = list(zip(calls, buffers, strict=True))
        if observe:
            observe(name, perf_counter() - called, len(calls))
    if observe:
        observe(HOST, host_s, len(pipelines))
    return [outcomes[index] for index in range(len(pipelines))]


def run(backend: Backend, pipeline: Steps[_T], observe: Observer | None = None) -> _T:
    (outcome,) = run_together(backend, [pipeline], observe)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
