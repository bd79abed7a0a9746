"""A sequence of frames in, the same hands out."""

from typing import Any

from handvox.arrays import Array
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.options import Options
from handvox.pipeline.steps import Steps, run
from handvox.pipeline.track import Tracks
from handvox.result import Result


class HandTracker:
    """Follows up to two hands through one stream. Trackers may share an `estimator`.

    Set `smooth` for a live source. Without it, each frame's own measurement is returned, as suits a recording.
    """

    def __init__(self, estimator: HandEstimator | None = None, *, smooth: bool = False) -> None:
        self.estimator, self.smooth = estimator or HandEstimator(), smooth
        self._tracks, self._count = Tracks(self.estimator.method), 0

    def track(self, depth: Array | Frame, camera: Camera | None = None, **options: Any) -> Result:
        """Like `HandEstimator.estimate`. Pass a `Frame` to give a timestamp or the camera's pose."""
        self._count += 1
        return run(self.estimator.backend, self.steps(Frame.of(depth), camera, Options.of(**options), self._count - 1))

    def steps(self, frame: Frame, camera: Camera | None, options: Options, number: int) -> Steps[Result]:
        view = self.estimator.view(frame, camera, options)
        hands = yield from self._tracks.update(view, frame.timestamp, options, self.smooth)
        return self.estimator.result(frame, view, hands, number)
