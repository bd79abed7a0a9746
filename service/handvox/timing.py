"""How long the pipeline and its stages take."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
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

_STAGES = ("detector", "voxelize", "pose", "shape", "register", HOST)
_WARM_UP = 20


def moving_frames(count: int = 60) -> tuple[list[Frame], Camera]:
    """The demo frame, circling by up to five pixels a frame, so that no two inputs are the same."""
    depth, camera = demo_frame()
    turns = np.arange(count) * 2 * np.pi / count
    shifts = np.rint([20 * np.sin(turns), 45 * np.cos(turns)]).astype(int).T
    return [Frame(np.roll(depth, shift, (0, 1))) for shift in shifts], camera


def time_paths(estimator: HandEstimator, count: int) -> dict[str, dict[str, float]]:
    """For each way of calling, the median milliseconds of each stage and of the whole, and the whole's mean and p99."""
    frames, camera = moving_frames()
    tracker, joints, mesh = HandTracker(estimator, smooth=True), Options(), Options(mesh=True)
    paths: dict[str, Callable[[Frame], Steps[Result]]] = {
        "frame to mesh": lambda frame: estimator.steps(frame, camera, mesh),
        "frame to joints": lambda frame: estimator.steps(frame, camera, joints),
        "tracked mesh": lambda frame: tracker.steps(frame, camera, mesh, 0),
        "tracked joints": lambda frame: tracker.steps(frame, camera, joints, 0),
    }
    return {name: _time_path(estimator, path, frames, count) for name, path in paths.items()}


def _time_path(
    estimator: HandEstimator, path: Callable[[Frame], Steps[Result]], frames: list[Frame], count: int
) -> dict[str, float]:
    rows: list[dict[str, float]] = []

    def observe(stage: str, seconds: float, _: int) -> None:
        rows[-1][stage] += seconds

    for index in range(_WARM_UP + count):
        rows.append(defaultdict(float))
        started = perf_counter()
        frame = replace(frames[index % len(frames)], timestamp=index * NOMINAL_INTERVAL_S)
        result = run(estimator.backend, path(frame), observe)
        rows[-1]["total"] = perf_counter() - started
        if len(result.hands) != 1:
            raise BadBundleError(
                f"the model finds {len(result.hands)} hands in a frame of one, so its times would mislead"
            )
    times_ms = {stage: [row[stage] * 1000 for row in rows[_WARM_UP:]] for stage in (*_STAGES, "total")}
    tails = {"total, mean": np.mean(times_ms["total"]), "total, p99": np.percentile(times_ms["total"], 99)}
    return {
        name: float(value) for name, value in ({stage: np.median(ms) for stage, ms in times_ms.items()} | tails).items()
    }
