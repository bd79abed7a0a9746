"""Steps 1 to 3 together: from a frame to its hands' poses and sides."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from handvox.arrays import Array, Floats
from handvox.backends.base import Buffers, Run, Voxelize
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.options import HANDS_IN_A_FRAME, Options
from handvox.pipeline.locate import Candidate, locate
from handvox.pipeline.method import Method
from handvox.pipeline.pose import POSE_OUTPUTS, Pose
from handvox.pipeline.steps import Steps
from handvox.pipeline.verify import NO_VERDICT, Verdict, verify
from handvox.voxels.cube import Cube

SAME_HAND_M = 0.07  # two poses whose centres are this near are of one hand
_NEAR_KNOWN_HAND_M = 0.1
_WORTH_A_LOOK, WORTH_A_SECOND_LOOK = -4.0, -2.0  # the verifier's logit, and the pose network's
_BOXED = 6.0  # the least detector logit of the candidate in a caller's box
_SPARE_CANDIDATES = 2
_LEAST_IN_PICTURE = 0.6  # of a new hand's joints; with fewer, its side is a guess
_SURE_OF_SIDE = 2.0
_OFF_CENTRE_M = 0.02


@dataclass(frozen=True, eq=False)
class Sighting:
    """A hand, as read from an aligned cube."""

    pose: Pose
    buffers: Buffers  # that cube's voxels, and the pose network's outputs
    side_evidence: float  # log odds that the cube's side is the hand's, less the prior of training
    logit: float  # log odds that it is a hand: by this look alone, until it is rated by all the evidence

    @classmethod
    def of(cls, method: Method, pose: Pose, buffers: Buffers) -> "Sighting":
        return cls(pose, buffers, pose.right_logit - math.log(1 / method.wrong_side_share - 1), pose.hand_logit)

    @property
    def is_right(self) -> bool:
        return not self.pose.cube.mirrored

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


@dataclass(frozen=True, eq=False)
class Glance:
    """What a place shows before any cube or crop is aligned to a hand there, so no imagined hand can sway it."""

    pose: Pose
    logit: float  # the method's `agreement`, less the last look's part
    right_logit: float

    @classmethod
    def of(cls, method: Method, pose: Pose, detector_logit: float = 0.0, verdict: Verdict = NO_VERDICT) -> "Glance":
        of_detector, of_first, _, least = method.agreement
        logit = of_detector * detector_logit + of_first * pose.hand_logit + method.verifier_weight * verdict.hand_logit
        return cls(pose, logit - least, pose.right_logit + verdict.right_logit)

    def rating(self, method: Method, seen: Sighting) -> Sighting:
        """Without a verifier, the last look is the best judge, and the others can only lower its rating."""
        last = seen.pose.hand_logit
        logit = self.logit + method.agreement[2] * last
        return replace(seen, logit=logit if method.verifier_weight else min(logit, last))


def confirm(
    method: Method, first: Glance, look: Look, is_right: bool | None, *, insist: bool = False
) -> Steps[Sighting | None]:
    """After a `first` look, one more at a sure hand; others if its side is in doubt, or it was far from the centre.

    Gives None where there is plainly no hand. With `insist`, whatever is there is taken for one, as benchmarks ask.
    """
    if max(first.pose.hand_logit, first.logit) < WORTH_A_SECOND_LOOK and not insist:
        return None
    seen = yield from look(first.pose.joints_m, first.right_logit > 0 if is_right is None else is_right)
    hopeless = max(seen.logit, first.rating(method, seen).logit) < WORTH_A_SECOND_LOOK
    if hopeless and not (insist or method.crop_px):  # a picture may be mirrored
        return None
    if is_right is None and (evidence := seen.side_evidence + abs(first.right_logit) / 2) < _SURE_OF_SIDE:
        other = yield from look(seen.pose.joints_m, not seen.is_right)
        seen = other if other.side_evidence > evidence else seen
    if not method.crop_px and seen.is_off_centre:
        seen = yield from look(seen.pose.joints_m, seen.is_right)
    return first.rating(method, seen)


def glance(depth: DepthImage, method: Method, candidate: Candidate, *, insist: bool = False) -> Steps[Glance | None]:
    """The verifier goes first, since it turns most false candidates away for a fraction of a look's time."""
    verdict = (yield from verify(depth, candidate.centre_m)) if method.verifier_weight else NO_VERDICT
    if verdict.hand_logit < _WORTH_A_LOOK and not insist:
        return None
    first, _ = yield from _read(depth, method, method.first_cube(candidate.centre_m), aligned=False)
    return Glance.of(method, first, candidate.logit, verdict)


def examine(
    depth: DepthImage, method: Method, candidate: Candidate, is_right: bool | None, *, insist: bool = False
) -> Steps[Sighting | None]:
    """What is at a place that the detector proposes, with its score."""
    if first := (yield from glance(depth, method, candidate, insist=insist)):
        return (yield from confirm(method, first, partial(look_at, depth, method), is_right, insist=insist))
    return None


@dataclass(frozen=True, eq=False)
class Query:
    """Which hands a caller wants, in the terms of the picture that the pipeline reads."""

    is_right: bool | None = None
    box: Floats | None = None  # corner pixels (2, 2)
    max_hands: int = HANDS_IN_A_FRAME
    min_score: float = Options.min_score
    max_distance_m: float = Options.max_distance

    @classmethod
    def of(cls, view: View, options: Options, default_hands: int = HANDS_IN_A_FRAME) -> "Query":
        is_right = None if options.is_right is None else options.is_right != view.mirrored
        max_hands = 1 if options.box else options.max_hands or default_hands
        return cls(is_right, view.box(options.box), max_hands, options.min_score, options.max_distance)

    def admits(self, depth: DepthImage, seen: Sighting) -> bool:
        centre_m = seen.pose.centre_m
        in_box = self.box is None or _within(depth.pinhole.project(centre_m), *self.box)
        return bool(in_box and seen.score >= self.min_score and centre_m[2] <= self.max_distance_m)


def _within(pixels: Floats, low: Floats, high: Floats) -> Array:
    return np.asarray(((low <= pixels) & (pixels <= high)).all(-1))


def is_apart(centre_m: Floats, others: Iterable[Sighting], apart_m: float = SAME_HAND_M) -> bool:
    return all(math.dist(centre_m, other.pose.centre_m) > apart_m for other in others)


def share_in_picture(depth: DepthImage, seen: Sighting) -> float:
    """Of a hand's joints."""
    size = np.array(depth.values.shape[::-1])
    return float(_within(depth.pinhole.project(seen.pose.joints_m) + 0.5, 0 * size, size).mean())


def propose(depth: DepthImage, method: Method, query: Query) -> Steps[list[Candidate]]:
    """The detector's candidates. A caller's box counts as a sure detection."""
    most = max(query.max_hands, HANDS_IN_A_FRAME) + _SPARE_CANDIDATES
    candidates = yield from locate(depth, query.box, method.least_detector_logit, query.max_distance_m, most)
    return candidates if query.box is None else [replace(each, logit=max(each.logit, _BOXED)) for each in candidates]


def hands_among(
    depth: DepthImage, method: Method, query: Query, candidates: Sequence[Candidate], known: Sequence[Sighting] = ()
) -> Steps[list[Sighting]]:
    """The hands at these candidates, other than those `known`, best first."""
    found: list[Sighting] = []
    for candidate in candidates:
        if is_apart(candidate.centre_m, (*known, *found), _NEAR_KNOWN_HAND_M):
            seen = yield from examine(depth, method, candidate, query.is_right)
            if not (seen and query.admits(depth, seen) and is_apart(seen.pose.centre_m, (*known, *found))):
                continue
            if query.is_right is not None or share_in_picture(depth, seen) >= _LEAST_IN_PICTURE:
                found.append(seen)
    return sorted(found, key=lambda seen: -seen.logit)[: query.max_hands]


def find_hands(depth: DepthImage, method: Method, query: Query) -> Steps[list[Sighting]]:
    """The hands in a frame, best first."""
    return (yield from hands_among(depth, method, query, (yield from propose(depth, method, query))))
