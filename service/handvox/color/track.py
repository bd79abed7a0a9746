"""One hand through a stream of pictures: it is looked for where it was, and keeps its id and side."""

from dataclasses import replace

from handvox.arrays import Array, Floats
from handvox.color.outputs import measure
from handvox.color.search import find_hand, look_at
from handvox.options import Options
from handvox.pipeline.fit import Build
from handvox.pipeline.method import Method
from handvox.pipeline.search import Sighting
from handvox.pipeline.smoothing import Smoother
from handvox.pipeline.steps import Steps
from handvox.pipeline.track import BROKEN_AFTER_S, WRONG_SIDE, gathered_evidence, seconds_between
from handvox.result import Hand

_OFF_CENTRE = 0.15  # of half the crop


class PictureTrack:
    """One stream's memory. Its frames must come one at a time."""

    def __init__(self, method: Method) -> None:
        self._method, self._id, self._side_evidence, self._build = method, -1, 0.0, Build()
        self._last: Sighting | None = None
        self._smoother: Smoother | None = None
        self._timestamp: float | None = None

    def update(
        self, pixels: Array, box: Floats | None, timestamp: float | None, options: Options, smooth: bool
    ) -> Steps[list[Hand]]:
        told, seconds = options.is_right, seconds_between(self._timestamp, timestamp)
        before, self._timestamp = self._last, timestamp
        self._last = seen = (yield from self._follow(pixels, told, options.min_score)) or (
            yield from find_hand(pixels, self._method, box, told, options.min_score)
        )
        if seen is None:
            return []
        if before is None or before.is_right != seen.is_right:
            self._id, self._side_evidence, self._build, self._smoother = self._id + 1, 0.0, Build(), None
        self._side_evidence = gathered_evidence(self._side_evidence, seen)
        measured = yield from measure(self._method, seen, options, self._build)
        if smooth and self._smoother and seconds <= BROKEN_AFTER_S:
            error_m = float(measured.seen.pose.errors_m.mean())
            measured = replace(measured, geometry=self._smoother(measured.geometry, error_m, seconds))
        else:
            self._smoother = Smoother(measured.geometry)
        return [measured.hand(options, self._id)]

    def _follow(self, pixels: Array, told: bool | None, min_score: float) -> Steps[Sighting | None]:
        seen = self._last
        if seen is None or (self._side_evidence < WRONG_SIDE if told is None else told != seen.is_right):
            self._side_evidence = 0
            return None
        for _ in range(2):
            seen = yield from look_at(pixels, self._method, seen.pose.joints_m, seen.is_right)
            if seen.score < min_score:
                return None
            if abs(seen.pose.cube.from_camera(seen.pose.centre_m)[:2]).max() < _OFF_CENTRE:
                break
        return seen
