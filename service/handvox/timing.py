"""How long the pipeline and its stages take."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from statistics import median
from time import perf_counter

import numpy as np

from handvox.demo import demo_frame
from handvox.errors import BadBundleError
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame
from handvox.options import Options
from handvox.pipeline.steps import HOST, Steps, run
from handvox.result import Result
from handvox.tracker import HandTracker

_STAGES = ("detector", "verifier", "voxelize", "pose", "shape", "register", HOST)
_TURNS, _WARM_UP = 10, 5


def moving_frames(count: int = 60) -> tuple[list[Frame], Camera]:
    """The demo frame, circling by up to five pixels a frame, so that no two inputs are the same."""
    depth, camera = demo_frame()
    turns = np.arange(count) * 2 * np.pi / count
    shifts = np.rint([20 * np.sin(turns), 45 * np.cos(turns)]).astype(int).T
    return [Frame(np.roll(depth, shift, (0, 1))) for shift in shifts], camera


def time_paths(
    estimator: HandEstimator, count: int, baseline: Callable[[], object] | None = None
) -> tuple[dict[str, dict[str, float]], float | None]:
    """For each way of calling, the milliseconds of each stage and of the whole; and the baseline's median.

    They take turns, so that a change in the machine's speed touches all alike.
    """
    frames, camera = moving_frames()
    tracker, joints, mesh = HandTracker(estimator, smooth=True), Options(), Options(mesh=True)
    paths: dict[str, Callable[[Frame], Steps[Result]]] = {
        "frame to mesh": lambda frame: estimator.steps(frame, camera, mesh),
        "frame to joints": lambda frame: estimator.steps(frame, camera, joints),
        "tracked mesh": lambda frame: tracker.steps(frame, camera, mesh, 0),
        "tracked joints": lambda frame: tracker.steps(frame, camera, joints, 0),
    }
    stream = (replace(frame, timestamp=i * NOMINAL_INTERVAL_S) for i, frame in enumerate(cycle(frames)))
    rows: dict[str, list[dict[str, float]]] = {name: [] for name in paths}
    baseline_ms = []
    for _ in range(_TURNS):
        if baseline:
            started = perf_counter()
            baseline()
            baseline_ms.append((perf_counter() - started) * 1000)
        for name, path in paths.items():
            turn = islice(stream, _WARM_UP + math.ceil(count / _TURNS))
            rows[name] += [_time_frame(estimator, path(frame)) for frame in turn][_WARM_UP:]
    return {name: _summary(rows[name]) for name in paths}, median(baseline_ms[1:]) if baseline else None


def _time_frame(estimator: HandEstimator, steps: Steps[Result]) -> dict[str, float]:
    row = dict.fromkeys(_STAGES, 0.0)

    def observe(stage: str, seconds: float, _: int) -> None:
        row[stage] += seconds * 1000

    started = perf_counter()
    result = run(estimator.backend, steps, observe)
    row["total"] = (perf_counter() - started) * 1000
    if not result.hands:
        raise BadBundleError("the model misses the demo frame's hand, so its times would mislead; train it for longer")
    return row


def _summary(rows: list[dict[str, float]]) -> dict[str, float]:
    totals = [row["total"] for row in rows]
    medians = {stage: median(row[stage] for row in rows) for stage in rows[0]}
    return medians | {"total, mean": float(np.mean(totals)), "total, p99": float(np.percentile(totals, 99))}
