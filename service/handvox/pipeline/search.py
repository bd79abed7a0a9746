"""Steps 1 to 3 together: from a frame to its hands' poses and sides."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from handvox.arrays import Floats
from handvox.backends.base import Buffers, Run, Voxelize
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.options import Options
from handvox.pipeline.locate import Candidate, locate
from handvox.pipeline.method import Method
from handvox.pipeline.pose import POSE_OUTPUTS, Pose
from handvox.pipeline.steps import Steps
from handvox.voxels.cube import Cube

SAME_HAND_M = 0.07  # two poses whose centres are this near are of one hand
_NEAR_KNOWN_HAND_M = 0.1
_WORTH_A_SECOND_LOOK = -2.0
_SURE_OF_SIDE = 2.0
_OFF_CENTRE_M = 0.02


@dataclass(frozen=True, eq=False)
class Sighting:
    """A hand, as read from an aligned cube."""

    pose: Pose
    buffers: Buffers  # that cube's voxels, and the pose network's outputs
    side_evidence: float  # log odds that the cube's side is the hand's, less the prior of training
    agreement: float = math.inf  # of a newly found hand: log odds that it is one, by the detector and all looks

    @classmethod
    def of(cls, method: Method, pose: Pose, buffers: Buffers) -> "Sighting":
        return cls(pose, buffers, pose.right_logit - math.log(1 / method.wrong_side_share - 1))

    @property
    def is_right(self) -> bool:
        return not self.pose.cube.mirrored

    @property
    def logit(self) -> float:
        return min(self.pose.hand_logit, self.agreement)

    @property
    def score(self) -> float:
        return 0.5 + 0.5 * math.tanh(self.logit / 2)

    @property
    def is_hand(self) -> bool:
        return self.logit > 0

    @property
    def is_off_centre(self) -> bool:
        return math.dist(self.pose.centre_m, self.pose.cube.centre_m) > _OFF_CENTRE_M


Look = Callable[[Floats, bool], Steps[Sighting]]  # reads the hand that is expected at these joints, on this side


def _read(depth: DepthImage, method: Method, cube: Cube, aligned: bool) -> Steps[tuple[Pose, Buffers]]:
    voxels = yield Voxelize(depth, cube, method.voxels)
    outputs = yield Run(["pose"], {**voxels, "aligned": np.array(aligned, np.float32)}, fetch=POSE_OUTPUTS)
    return Pose.read(outputs, cube), {**voxels, **outputs}


def look_at(depth: DepthImage, method: Method, joints_m: Floats, is_right: bool) -> Steps[Sighting]:
    """Read the hand that is expected at these joints."""
    pose, buffers = yield from _read(depth, method, method.aligned_cube(joints_m, is_right), aligned=True)
    return Sighting.of(method, pose, buffers)


def confirm(
    method: Method,
    first: Pose,
    look: Look,
    is_right: bool | None,
    detector_logit: float = 0.0,
    *,
    insist: bool = False,
) -> Steps[Sighting | None]:
    """After a `first` look, one more at a sure hand; others if its side is in doubt, or it was far from the centre.

    With `insist`, whatever is there is taken for a hand, as benchmarks ask.
    """
    if first.hand_logit < _WORTH_A_SECOND_LOOK and not insist:
        return None
    seen = yield from look(first.joints_m, first.right_logit > 0 if is_right is None else is_right)
    if seen.pose.hand_logit < _WORTH_A_SECOND_LOOK and not (insist or method.crop_px):  # a picture may be mirrored
        return None
    if is_right is None and (evidence := seen.side_evidence + abs(first.right_logit) / 2) < _SURE_OF_SIDE:
        other = yield from look(seen.pose.joints_m, not seen.is_right)
        seen = other if other.side_evidence > evidence else seen
    if not method.crop_px and seen.is_off_centre:
        seen = yield from look(seen.pose.joints_m, seen.is_right)
    *weights, least = method.agreement
    logits = detector_logit, first.hand_logit, seen.pose.hand_logit
    seen = replace(seen, agreement=sum(weight * logit for weight, logit in zip(weights, logits, strict=True)) - least)
    return seen if insist or seen.is_hand else None


def examine(
    depth: DepthImage, method: Method, candidate: Candidate, is_right: bool | None, *, insist: bool = False
) -> Steps[Sighting | None]:
    """The hand at a place that the detector proposes."""
    first, _ = yield from _read(depth, method, method.first_cube(candidate.centre_m), aligned=False)
    look = partial(look_at, depth, method)
    return (yield from confirm(method, first, look, is_right, candidate.logit, insist=insist))


def find_hands(
    depth: DepthImage, method: Method, is_right: bool | None, box: Floats | None, known: Sequence[Sighting] = ()
) -> Steps[list[Sighting]]:
    """The hands in a frame other than those `known`, best first. `is_right` and `box` are the caller's hints."""
    found: list[Sighting] = []

    def is_new(centre_m: Floats, apart_m: float) -> bool:
        return all(math.dist(centre_m, other.pose.centre_m) > apart_m for other in (*known, *found))

    for candidate in (yield from locate(depth, box)):
        if is_new(candidate.centre_m, _NEAR_KNOWN_HAND_M):
            seen = yield from examine(
                depth, method, candidate if box is None else replace(candidate, logit=math.inf), is_right
            )
            if seen and is_new(seen.pose.centre_m, SAME_HAND_M):
                found.append(seen)
    return sorted(found, key=lambda seen: -seen.logit)


def shown_side(view: View, options: Options) -> bool | None:
    """Whether the caller says that the picture shows right hands."""
    return None if options.is_right is None else options.is_right != view.mirrored
