"""What every stage is given: the frames that are worked on together, and the model that reads them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from handvox.backends.base import Backend
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.view import View
from handvox.numerics.arrays import Array, Floats, Integers
from handvox.options import HANDS_IN_A_FRAME, Options
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.poses import FittedHands, FitTerms, Poses, Proposals, no_poses
from handvox.pipeline.regions import Regions
from handvox.pipeline.track_state import Tracks


@dataclass(eq=False)
class Job:
    """One frame, and which of its hands are wanted, in the terms of the picture that the networks read."""

    view: View
    options: Options = Options()
    side_hint: bool | None = None  # whether every hand is a right one, if the caller says
    box: Floats | None = None  # (2, 2) corner pixels
    keeps_to_box: bool = True  # otherwise the box only says where to start looking
    max_hands: int = HANDS_IN_A_FRAME
    max_distance_m: float = Options.max_distance
    tracks: Tracks | None = None  # in a stream
    hoped_support: float = 0.0  # what a picture beside the depth may yet add to a score's logit
    insist: bool = False  # whatever is at a proposal is taken for a hand, as benchmarks ask

    @classmethod
    def of(cls, view: View, options: Options, max_hands: int, max_distance_m: float = math.inf) -> "Job":
        side_hint = None if options.is_right is None else options.is_right != view.mirrored
        max_hands = 1 if options.box else max_hands
        return cls(view, options, side_hint, view.box(options.box), max_hands=max_hands, max_distance_m=max_distance_m)


class Modality(Protocol):
    """All that depends on the kind of frame. Methods with a `batch` work on all of its frames at once."""

    recentres: bool  # a new hand that lies off its region's centre is read once more
    always_mirrors: bool  # a hand of the wrong side can read as no hand, so a good first pass gets the other side
    near_a_hand_m: float  # a proposal this near a known hand's centre is of that hand
    tolerance: float  # scales how far a backend may be from a bundle's reference output

    def frame(self, pixels: Array) -> Frame:
        """The frame that a bare array stands for."""

    def job(self, frame: Frame, camera: Camera | None, options: Options, max_hands: int) -> Job:
        """Raises if the frame, the camera or an option does not suit this modality."""

    def check(self, options: Options, model: str) -> None: ...

    def warm_up_frames(self) -> Iterable[Frame]:
        """Frames that make it load the kernels which a bundle's reference frame does not need."""

    def detect(self, batch: "Batch", frames: Sequence[int]) -> Proposals: ...

    def verify(self, batch: "Batch", regions: Regions) -> Floats:
        """(N, 2): the verifier's logits that each region holds a hand, and a right one. Zeros without a verifier."""

    def read(self, batch: "Batch", regions: Regions, aligned: bool) -> Poses:
        """Make the pose network's input for each region, and run it."""

    def distance_m(self, a_m: Sequence[float], b_m: Sequence[float]) -> float:
        """Between two points, as far as this modality can tell."""

    def fit_terms(self, batch: "Batch", poses: Poses) -> FitTerms: ...

    def clouds(self, batch: "Batch", poses: Poses, vertices_m: Floats) -> list[tuple[Floats, Array]]:
        """Each hand's point cloud in the camera's space, and its points' parts."""

    def placements(self, batch: "Batch", poses: Poses, hands: FittedHands) -> Floats:
        """(N, 3, 4): from the camera's space to the result's."""

    def pixels(self, batch: "Batch", poses: Poses, hands: FittedHands, reported_m: Floats) -> Floats:
        """(N, J, 2), in the frames as they were given. `reported_m` are the joints in the result's space."""

    def why_no_hand(self, job: Job) -> str: ...


@dataclass(eq=False)
class Batch:
    config: PipelineConfig
    modality: Modality
    backend: Backend
    jobs: Sequence[Job]

    def jobs_of(self, frame_index: Integers) -> list[Job]:
        return [self.jobs[index] for index in frame_index.tolist()]

    def rows_by_frame(self, frame_index: Integers) -> list[list[int]]:
        """For each frame, the rows of a table that belong to it."""
        rows: list[list[int]] = [[] for _ in self.jobs]
        for row, index in enumerate(frame_index.tolist()):
            rows[index].append(row)
        return rows

    def no_poses(self) -> Poses:
        return no_poses(len(self.config.layout.joint_names))

    def is_apart(self, centre_m: Sequence[float], others_m: Iterable[Sequence[float]], least_m: float) -> bool:
        return all(self.modality.distance_m(other_m, centre_m) > least_m for other_m in others_m)
