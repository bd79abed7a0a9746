"""One frame in, its hands out."""

from pathlib import Path
from typing import Any

import numpy as np

from handvox.arrays import Array, Floats
from handvox.backends import load_backend
from handvox.backends.base import Backend
from handvox.bundle import DEFAULT_MODEL, Bundle
from handvox.color.outputs import measure as measure_picture
from handvox.color.search import find_hand
from handvox.errors import BadBundleError, BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.picture import Picture
from handvox.frames.view import View, box_corners
from handvox.options import Options
from handvox.pipeline.method import Method
from handvox.pipeline.outputs import describe, measure, why_no_hand
from handvox.pipeline.search import Query, find_hands
from handvox.pipeline.steps import Steps, run
from handvox.result import Hand, Result

_TOLERANCES_M = {
    "fp32": 0.0001,
    "tf32": 0.0005,
    "fp16": 0.0005,
    "int8": 0.0015,
}  # of the mean distance to the reference
_PICTURE_SLACK = 3  # a picture's depth is a guess, which rounding moves farther
_NO_HAND_IN_PICTURE = "no hand found; crop the picture to one hand, or give a box"


def picture_box(frame: Frame, options: Options) -> Floats | None:
    size = frame.depth.shape[1::-1]
    return None if options.box is None else box_corners(options.box, size).clip(0, np.subtract(size, 1))


class HandEstimator:
    """Finds the hands in independent frames. One instance may be called from many threads.

    `model` is a shipped model's name or a bundle's folder. `threads` work on each frame.
    """

    def __init__(
        self, model: str | Path | Bundle = DEFAULT_MODEL, backend: str | Backend = "auto", threads: int | None = None
    ) -> None:
        self.bundle = model if isinstance(model, Bundle) else Bundle.open(model)
        self.backend = load_backend(backend, self.bundle, threads) if isinstance(backend, str) else backend
        self.method = Method.of(self.bundle.manifest["method"])
        if isinstance(backend, str) and self.backend.device != "cpu":
            self.verify()

    def estimate(self, depth: Array | Frame, camera: Camera | None = None, **options: Any) -> Result:
        """`depth` is (height, width), integers or floats, in the camera's `depth_unit`.

        The `color` model takes a picture's bytes instead, (height, width) or with up to 4 channels, and no camera.
        The options are the fields of `Options`.
        """
        return run(self.backend, self.steps(self.frame(depth), camera, Options.of(**options)))

    def frame(self, value: Array | Frame) -> Frame:
        """As the kind that this model takes."""
        return (Picture if self.takes_pictures else Frame).of(value)

    def steps(self, frame: Frame, camera: Camera | None, options: Options) -> Steps[Result]:
        self.check(options)
        if self.takes_pictures:
            pixels, box = Picture.of(frame).pixels, picture_box(frame, options)
            found = yield from find_hand(pixels, self.method, box, options.is_right, options.min_score)
            hands = [(yield from measure_picture(self.method, found, options)).hand(options)] if found else []
            return self.result(frame, None, options, hands)
        view, hands = View.of(Frame.of(frame), camera), []
        for seen in (yield from find_hands(view.depth, self.method, Query.of(view, options))):
            geometry, occupancy = yield from measure(self.method, view, seen, options)
            hands.append(describe(view, seen, geometry, occupancy, options, self.method.layout))
        return self.result(frame, view, options, hands)

    @property
    def takes_pictures(self) -> bool:
        return self.bundle.takes_pictures

    @property
    def has_mesh(self) -> bool:
        return bool(len(self.method.layout.faces))

    def check(self, options: Options) -> None:
        """Refuse outputs that this model does not have."""
        name = self.bundle.name
        if options.model not in (None, name):
            raise BadOptionError(f"this estimator holds the model {name!r}; pass another to HandEstimator()")
        if self.takes_pictures and (options.occupancy or options.registration != Options.registration):
            raise BadOptionError(f"{name} reads pictures, and has no occupancy to register to; leave both out")
        if self.takes_pictures and options.max_distance != Options.max_distance:
            raise BadOptionError(f"{name} reads pictures, which show no distance; leave out max_distance")
        meshed = options.mesh or options.cloud
        if (meshed or options.occupancy) and not self.has_mesh:
            raise BadOptionError(f"{name} was trained on joints alone; leave out mesh, cloud and occupancy")
        if (options.openxr or options.gestures) and not self.method.layout.has_own_joints:
            raise BadOptionError(f"{name} has its data set's skeleton, not handvox's; leave out openxr and gestures")
        if meshed and options.registration == "dispvox" and "dispvox" not in self.bundle.manifest["graphs"]:
            raise BadOptionError(f"{name} has no DispVoxNet; choose another registration, or train --stage dispvox")

    def result(
        self, frame: Frame, view: View | None, options: Options, hands: list[Hand], number: int | None = None
    ) -> Result:
        """A picture has no `view`."""
        return Result(
            source=frame.source,
            model=self.bundle.name,
            space="wrist" if view is None else "world" if view.in_world else "camera",
            frame=number,
            timestamp=frame.timestamp,
            hands=hands,
            reason=None if hands else why_no_hand(view, options) if view else _NO_HAND_IN_PICTURE,
        )

    def verify(self) -> None:
        """Raise unless the backend reproduces the bundle's reference output. This also warms every stage."""
        reference = self.bundle.reference()
        if self.takes_pictures:
            hands = self.estimate(reference["picture"], mesh=True, cloud=True).hands
        else:
            hands = self.estimate(
                reference["depth"], Camera(*reference["intrinsics"].tolist()), mesh=self.has_mesh
            ).hands
        off_m = np.inf
        if hands:
            off_m = max(
                np.linalg.norm(getattr(hands[0], key) - reference[key], axis=1).mean()
                for key in reference.keys() & {"joints", "vertices"}
            )
        if not off_m < _TOLERANCES_M[self.backend.precision] * (_PICTURE_SLACK if self.takes_pictures else 1):
            raise BadBundleError(
                f"the {self.backend.name} backend is {off_m * 1000:.2f} mm off the reference output of "
                f"{self.bundle.folder}; use another backend, or export the bundle again"
            )
