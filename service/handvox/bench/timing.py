"""How long the pipeline and its stages take."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from statistics import median
from time import perf_counter
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np

from handvox.backends.timed import HOST, TimedBackend
from handvox.demo import demo_frame
from handvox.errors import BadBundleError
from handvox.estimator import HandEstimator, Request
from handvox.frames.camera import Camera
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame
from handvox.options import Options
from handvox.pipeline import fit, mesh
from handvox.result import Result
from handvox.tracker import HandTracker

_STAGES = ("detector", "verifier", "voxelize", "pose", "shape", "register", HOST)
_TURNS, _WARM_UP, _BATCH = 10, 5, 16

Times = dict[str, float]


def moving_frames(count: int = 60) -> tuple[list[Frame], Camera]:
    """The demo frame, circling by up to five pixels a frame, so that no two inputs are the same."""
    depth, camera = demo_frame()
    turns = np.arange(count) * 2 * np.pi / count
    shifts = np.rint([20 * np.sin(turns), 45 * np.cos(turns)]).astype(int).T
    return [Frame(np.roll(depth, shift, (0, 1))) for shift in shifts], camera


def _paths(estimator: HandEstimator, camera: Camera) -> dict[str, Callable[[Frame], Request]]:
    """The ways of calling, as one stream of frames would."""
    tracker, joints, meshed = HandTracker(estimator, smooth=True), Options(), Options(mesh=True)
    return {
        "frame to mesh": lambda frame: Request(frame, camera, meshed),
        "frame to joints": lambda frame: Request(frame, camera, joints),
        "tracked mesh": lambda frame: tracker.request(frame, camera, meshed, 0),
        "tracked joints": lambda frame: tracker.request(frame, camera, joints, 0),
    }


def _stream(frames: list[Frame]) -> Iterator[Frame]:
    return (replace(frame, timestamp=index * NOMINAL_INTERVAL_S) for index, frame in enumerate(cycle(frames)))


def time_paths(
    estimator: HandEstimator, count: int, baseline: Callable[[], object] | None = None
) -> tuple[dict[str, Times], float | None]:
    """For each way of calling, the milliseconds of each stage and of the whole; and the baseline's median.

    They take turns, so that a change in the machine's speed touches all alike.
    """
    frames, camera = moving_frames()
    paths, stream, baseline_ms = _paths(estimator, camera), _stream(frames), []
    rows: dict[str, list[Times]] = {name: [] for name in paths}
    for _ in range(_TURNS):
        if baseline:
            started = perf_counter()
            baseline()
            baseline_ms.append((perf_counter() - started) * 1000)
        for name, path in paths.items():
            turn = islice(stream, _WARM_UP + math.ceil(count / _TURNS))
            rows[name] += [time_batch(estimator, [path(frame)])[0] for frame in turn][_WARM_UP:]
    return {name: _summary(rows[name]) for name in paths}, median(baseline_ms[1:]) if baseline else None


def time_batches(estimator: HandEstimator, count: int) -> dict[str, Times]:
    """For each way of calling, in batches of 16 streams: the host's milliseconds a frame, and the backend's calls.

    Only the fit and the skinning are counted as free of Python's lock, so the locked time is an upper bound.
    """
    (frames, camera), figures = moving_frames(), {}
    streams, stream = [_paths(estimator, camera) for _ in range(_BATCH)], _stream(frames)
    for name in streams[0]:
        rows = []
        for frame in islice(stream, _WARM_UP + math.ceil(count / _BATCH)):
            with _timing(fit, "solve_hands") as fit_ms, _timing(mesh, "skin_hands") as skin_ms:
                times, calls = time_batch(estimator, [paths[name](frame) for paths in streams])
            rows.append((times[HOST] / _BATCH, (times[HOST] - sum(fit_ms + skin_ms)) / _BATCH, calls))
        labels = f"in {_BATCH}: host", f"in {_BATCH}: under the lock", f"in {_BATCH}: backend calls"
        figures[name] = dict(zip(labels, np.median(rows[_WARM_UP:], axis=0).tolist(), strict=True))
    return figures


@contextmanager
def _timing(module: ModuleType, name: str) -> Iterator[list[float]]:
    """Collects the milliseconds of each call of one of a module's functions."""
    function, milliseconds = getattr(module, name), list[float]()

    def timed(*arguments: Any) -> Any:
        started, answer = perf_counter(), function(*arguments)
        milliseconds.append((perf_counter() - started) * 1000)
        return answer

    with patch.object(module, name, timed):
        yield milliseconds


def time_batch(estimator: HandEstimator, requests: list[Request]) -> tuple[Times, int]:
    """The milliseconds of each stage and of the whole, and how many calls the backend had."""
    calls: list[tuple[str, float]] = []
    with TimedBackend(estimator.backend, lambda stage, seconds, _: calls.append((stage, seconds)), 1) as backend:
        results = estimator.answer_all(requests, backend)
    if not all(isinstance(result, Result) and result.hands for result in results):
        raise BadBundleError("the model misses the demo frame's hand, so its times would mislead; train it for longer")
    times = dict.fromkeys(_STAGES, 0.0)
    for stage, seconds in calls:
        times[stage if stage in times else "shape"] += seconds * 1000  # `paper` has two graphs for that stage
    return times | {"total": sum(times.values())}, len(calls) - 1


def _summary(rows: list[Times]) -> Times:
    totals = [row["total"] for row in rows]
    medians = {stage: median(row[stage] for row in rows) for stage in rows[0]}
    return medians | {"total, mean": float(np.mean(totals)), "total, p99": float(np.percentile(totals, 99))}
