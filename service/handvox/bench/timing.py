"""How long the pipeline and its stages take."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from statistics import fmean, median
from time import perf_counter
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np

from handvox.backends.timed import HOST, TimedBackend
from handvox.demo import demo_frame, demo_scenes
from handvox.errors import HandvoxError
from handvox.estimator import HandEstimator, Request
from handvox.frames.camera import Camera
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame
from handvox.numerics.arrays import Array
from handvox.options import Options
from handvox.pipeline import fit, mesh
from handvox.tracker import HandTracker

_HANDS, _LAST = "hands a frame", (HOST, "total")
_FRAMES_A_TURN, _WARM_UP, _BATCH, _FRAMES_A_CIRCLE = 30, 1, 16, 60

Times = dict[str, float]


def _circling(depth: Array, count: int, period: int = _FRAMES_A_CIRCLE) -> list[Array]:
    """Once round in `period` frames, so that no two inputs are the same."""
    turns = np.arange(count) * 2 * np.pi / period
    return [np.roll(depth, shift, (0, 1)) for shift in np.rint([20 * np.sin(turns), 45 * np.cos(turns)]).astype(int).T]


def moving_frames(count: int = _FRAMES_A_CIRCLE) -> tuple[list[Frame], Camera]:
    """The demo frame, once round a circle, so that it loops without a jump."""
    depth, camera = demo_frame()
    return [*map(Frame, _circling(depth, count, count))], camera


def scene_frames(count: int) -> list[Frame]:
    """About so many frames: a short clip of each of the cluttered scenes, one after another."""
    scenes, camera = demo_scenes()
    clips = (_circling(depth, min(math.ceil(count / len(scenes)), _FRAMES_A_CIRCLE)) for depth in scenes)
    return [Frame(depth, step * NOMINAL_INTERVAL_S, camera=camera) for clip in clips for step, depth in enumerate(clip)]


def _paths(estimator: HandEstimator) -> dict[str, Callable[[Frame], Request]]:
    """The ways of calling, as one stream of frames would."""
    joints, meshed = Options(), Options(mesh=estimator.has_mesh)
    trackers = [HandTracker(estimator, smooth=True) for _ in range(2)]
    return {
        "frame to mesh": lambda frame: Request(frame, None, meshed),
        "frame to joints": lambda frame: Request(frame, None, joints),
        "tracked mesh": lambda frame: trackers[0].request(frame, None, meshed, 0),
        "tracked joints": lambda frame: trackers[1].request(frame, None, joints, 0),
    }


def time_paths(
    estimator: HandEstimator, frames: list[Frame], count: int, baseline: Callable[[], object] | None = None
) -> tuple[dict[str, Times], float | None]:
    """For each way of calling, the milliseconds of each stage and of the whole; and the baseline's median.

    They take turns on the same frames, so that a change in the machine's speed touches all alike.
    """
    paths, stream, baseline_ms = _paths(estimator), cycle(frames), []
    rows: dict[str, list[Times]] = {name: [] for name in paths}
    estimator.verify()  # which warms every stage
    for _ in range(turns := max(math.ceil(count / _FRAMES_A_TURN), 2)):
        if baseline:
            started = perf_counter()
            baseline()
            baseline_ms.append((perf_counter() - started) * 1000)
        turn = [*islice(stream, math.ceil(count / turns))]
        for name, path in paths.items():
            estimator.estimate(turn[0])  # the baseline has emptied the caches
            rows[name] += [time_batch(estimator, [path(frame)])[0] for frame in turn]
    names = [
        *dict.fromkeys(name for own in rows.values() for row in own for name in row if name not in (*_LAST, _HANDS)),
        *_LAST,
    ]
    return {name: _summary(rows[name], names) for name in paths}, median(baseline_ms[1:]) if baseline else None


def time_batches(estimator: HandEstimator, frames: list[Frame], count: int) -> dict[str, Times]:
    """For each way of calling, in batches of 16 streams: the host's milliseconds a frame, and the backend's calls.

    Only the fit and the skinning are counted as free of Python's lock, so the locked time is an upper bound.
    With fewer frames than a batch, there are no figures.
    """
    if count < _BATCH:
        return {}
    streams, figures = [_paths(estimator) for _ in range(_BATCH)], {}
    for name in streams[0]:
        rows = []
        for step in range(_WARM_UP + math.ceil(count / _BATCH)):
            own = [frames[(index * len(frames) // _BATCH + step) % len(frames)] for index in range(_BATCH)]
            with _timing(fit, "solve_hands") as fit_ms, _timing(mesh, "skin_hands") as skin_ms:
                times, calls = time_batch(estimator, [paths[name](f) for paths, f in zip(streams, own, strict=True)])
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
    """The milliseconds of each stage and of the whole, with the number of hands; and the backend's calls."""
    calls: list[tuple[str, float]] = []
    with TimedBackend(estimator.backend, lambda stage, seconds, _: calls.append((stage, seconds)), 1) as backend:
        results = estimator.answer_all(requests, backend)
    times, hands = defaultdict[str, float](float), 0
    for stage, seconds in calls:
        times[stage] += seconds * 1000
    for result in results:
        if isinstance(result, HandvoxError):
            raise result
        hands += len(result.hands)
    return times | {"total": sum(times.values()), _HANDS: hands}, len(calls) - 1


def _summary(rows: list[Times], names: list[str]) -> Times:
    totals, medians = [row["total"] for row in rows], {name: median(row.get(name, 0) for row in rows) for name in names}
    spread = {"total, mean": fmean(totals), "total, p99": float(np.percentile(totals, 99))}
    return medians | spread | {_HANDS: fmean(row[_HANDS] for row in rows)}
