"""A sequence of frames in, the same hands out."""

from itertools import count
from typing import Any

from handvox.estimator import HandEstimator, Request
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.numerics.arrays import Array
from handvox.options import Options
from handvox.pipeline.track_state import Tracks
from handvox.result import Result


class HandTracker:
    """Follows hands through one stream of frames. Trackers may share an `estimator`.

    Set `smooth` for a live source. Without it, poses are not filtered, as suits a recording.
    """

    def __init__(self, estimator: HandEstimator | None = None, *, smooth: bool = False) -> None:
        self.estimator, self.smooth = estimator or HandEstimator(), smooth
        self._tracks, self._numbers = Tracks(smooth), count()

    def track(
        self, depth: Array | Frame, camera: Camera | None = None, *, color: Array | None = None, **options: Any
    ) -> Result:
        """Like `HandEstimator.estimate`. Pass a `Frame` to give a timestamp or the camera's pose."""
        number = next(self._numbers)
        return self.estimator.answer(
            self.request(self.estimator.frame(depth, color), camera, Options.of(**options), number)
        )

    def request(self, frame: Frame, camera: Camera | None, options: Options, number: int) -> Request:
        """This stream's next frame, for the estimator to answer alone or in a batch."""
        self._tracks.smooth = self.smooth
        return Request(frame, camera, options, self._tracks, number)
