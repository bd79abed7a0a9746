"""A sequence of frames in, the same hands out."""

from typing import Any

from handvox.arrays import Array
from handvox.color.track import PictureTrack
from handvox.estimator import HandEstimator, picture_box
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.picture import Picture
from handvox.frames.view import View
from handvox.options import Options
from handvox.pipeline.steps import Steps, run
from handvox.pipeline.track import Tracks
from handvox.result import Result


class HandTracker:
    """Follows hands through one stream of depth, or one hand through pictures. Trackers may share an `estimator`.

    Set `smooth` for a live source. Without it, poses are not filtered, as suits a recording.
    """

    def __init__(self, estimator: HandEstimator | None = None, *, smooth: bool = False) -> None:
        self.estimator, self.smooth = estimator or HandEstimator(), smooth
        self._tracks = (PictureTrack if self.estimator.takes_pictures else Tracks)(self.estimator.method)
        self._count = 0

    def track(self, depth: Array | Frame, camera: Camera | None = None, **options: Any) -> Result:
        """Like `HandEstimator.estimate`. Pass a `Frame` to give a timestamp or the camera's pose."""
        self._count += 1
        return run(
            self.estimator.backend,
            self.steps(self.estimator.frame(depth), camera, Options.of(**options), self._count - 1),
        )

    def steps(self, frame: Frame, camera: Camera | None, options: Options, number: int) -> Steps[Result]:
        self.estimator.check(options)
        if isinstance(self._tracks, PictureTrack):
            pixels, box = Picture.of(frame).pixels, picture_box(frame, options)
            hands = yield from self._tracks.update(pixels, box, frame.timestamp, options, self.smooth)
            return self.estimator.result(frame, None, options, hands, number)
        view = View.of(Frame.of(frame), camera)
        hands = yield from self._tracks.update(view, frame.timestamp, options, self.smooth)
        return self.estimator.result(frame, view, options, hands, number)
