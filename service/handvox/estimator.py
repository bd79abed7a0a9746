"""One frame in, its hands out."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from handvox.backends import load_backend
from handvox.backends.base import Backend
from handvox.backends.paired import PairedBackend
from handvox.bundles.bundle import DEFAULT_MODEL, Bundle
from handvox.errors import BadBundleError, BadOptionError, HandvoxError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame, with_color
from handvox.modalities import MODALITIES
from handvox.modalities.rgbd import Rgbd
from handvox.numerics.arrays import Array
from handvox.options import HANDS_IN_A_FRAME, HANDS_IN_A_STREAM, Options
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.stages import estimate_hands
from handvox.pipeline.track_state import Tracks
from handvox.result import Result
from handvox.system.interrupts import interruptible

_TOLERANCES_M = {"fp32": 0.0001, "tf32": 0.0005, "fp16": 0.0005, "int8": 0.0015}  # of the mean distance to a reference
_verified = WeakKeyDictionary[Backend, dict[str, Any]]()  # estimators share backends, as `rgbd` does `color`'s


@dataclass(eq=False)
class Request:
    frame: Frame
    camera: Camera | None
    options: Options
    tracks: Tracks | None = None  # in a stream: its hands so far...
    number: int | None = None  # ...and this frame's number


class HandEstimator:
    """Finds the hands in independent frames. One instance may be called from many threads.

    `model` is a shipped model's name or a bundle's folder. `threads` work on each frame.
    """

    def __init__(
        self, model: str | Path | Bundle = DEFAULT_MODEL, backend: str | Backend = "auto", threads: int | None = None
    ) -> None:
        self.bundle = model if isinstance(model, Bundle) else Bundle.open(model)
        self.backend = load_backend(backend, self.bundle, threads) if isinstance(backend, str) else backend
        self.config = PipelineConfig.of(self.bundle.manifest["pipeline"])
        self.modality = MODALITIES[self.config.modality]
        if self.bundle.color:
            self.modality = Rgbd(PipelineConfig.of(self.bundle.color.manifest["pipeline"]))
        self._made_with = self.bundle, backend, threads
        if isinstance(backend, str) and self.backend.device != "cpu":
            self.verify()

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process loads the model anew."""
        return type(self), self._made_with

    def estimate(
        self, depth: Array | Frame, camera: Camera | None = None, *, color: Array | None = None, **options: Any
    ) -> Result:
        """`depth` is (height, width), integers or floats, in the camera's `depth_unit`.

        `color` is the picture (height, width, 3) that goes with it, which the `rgbd` model reads.
        The `color` model takes a picture's bytes instead, (height, width) or with up to 4 channels, and no camera.
        The options are the fields of `Options`.
        """
        return self.answer(Request(self.frame(depth, color), camera, Options.of(**options)))

    def frame(self, value: Array | Frame, color: Array | None = None) -> Frame:
        """A bare array is of the kind that this model takes."""
        if color is None:
            return value if isinstance(value, Frame) else self.modality.frame(value)
        return with_color(value, color)

    def answer(self, request: Request, backend: Backend | None = None) -> Result:
        (outcome,) = self.answer_all([request], backend)
        if isinstance(outcome, HandvoxError):
            raise outcome
        return outcome

    @interruptible()
    def answer_all(self, requests: Sequence[Request], backend: Backend | None = None) -> list[Result | HandvoxError]:
        """As one batch. A refused request harms no other. A stream may have only one frame among them."""
        outcomes: dict[int, Result | HandvoxError] = {}
        jobs: dict[int, Job] = {}
        for index, request in enumerate(requests):
            try:
                jobs[index] = self._job(request)
            except HandvoxError as error:
                outcomes[index] = error
        found = estimate_hands(self.batch([*jobs.values()], backend))
        for (index, job), hands in zip(jobs.items(), found, strict=True):
            outcomes[index] = Result(
                source=requests[index].frame.source,
                model=self.bundle.name,
                space=job.view.space,
                axes=job.options.axes,
                frame=requests[index].number,
                timestamp=requests[index].frame.timestamp,
                hands=hands,
                reason=None if hands else self.modality.why_no_hand(job),
            )
        return [outcomes[index] for index in range(len(requests))]

    def batch(self, jobs: Sequence[Job], backend: Backend | None = None) -> Batch:
        """What the pipeline's stages take."""
        return Batch(self.config, self.modality, backend or self.backend, jobs)

    def _job(self, request: Request) -> Job:
        self.check(request.options)
        max_hands = request.options.max_hands or (HANDS_IN_A_STREAM if request.tracks else HANDS_IN_A_FRAME)
        job = self.modality.job(request.frame, request.camera, request.options, max_hands)
        if request.tracks:
            job.tracks = request.tracks
            job.tracks.tick(request.frame.timestamp)
        return job

    @property
    def has_mesh(self) -> bool:
        return bool(len(self.config.layout.faces))

    def check(self, options: Options) -> None:
        """Refuse outputs that this model does not have."""
        name = self.bundle.name
        if options.model not in (None, name):
            raise BadOptionError(f"this estimator holds the model {name!r}; pass another to HandEstimator()")
        self.modality.check(options, name)
        meshed = options.mesh or options.cloud
        if (meshed or options.occupancy) and not self.has_mesh:
            raise BadOptionError(f"{name} was trained on joints alone; leave out mesh, cloud and occupancy")
        if (options.openxr or options.gestures or options.angles) and not self.config.layout.has_own_joints:
            raise BadOptionError(f"{name} has its data set's own skeleton; leave out openxr, gestures and angles")
        if meshed and options.registration == "dispvox" and "dispvox" not in self.bundle.manifest["graphs"]:
            raise BadOptionError(f"{name} has no DispVoxNet; choose another registration, or train --stage dispvox")

    def verify(self) -> None:
        """Raise unless the backend reproduces the bundle's reference output. This also warms every stage."""
        if _verified.get(self.backend) == self.bundle.manifest:
            return
        if self.bundle.color and isinstance(self.backend, PairedBackend):
            HandEstimator(self.bundle.color, self.backend.parts[1]).verify()
        frame, expected = self.bundle.reference()
        options = Options(mesh=self.has_mesh, cloud=self.has_mesh)
        hands = self.answer(Request(frame, None, options, Tracks(smooth=False))).hands
        off_m = np.inf
        if hands:
            off_m = max(
                np.linalg.norm(getattr(hands[0], key) - points, axis=1).mean() for key, points in expected.items()
            )
        if not off_m < _TOLERANCES_M[self.backend.precision] * self.modality.tolerance:
            raise BadBundleError(
                f"the {self.backend.name} backend is {off_m * 1000:.2f} mm off the reference output of "
                f"{self.bundle.folder}; use another backend, or export the bundle again"
            )
        _verified[self.backend] = deepcopy(self.bundle.manifest)
