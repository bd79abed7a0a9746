"""What a stream remembers from frame to frame."""

import math
import time
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from handvox.errors import BadFrameError
from handvox.frames.frame import NOMINAL_INTERVAL_S
from handvox.frames.limits import LATEST_SECONDS, LONGEST_STEP_S
from handvox.hand.parameters import PROPORTIONS
from handvox.numerics.arrays import Floats
from handvox.result import Gestures

MOST_BELIEF = 4.0  # the logit that past frames can count for
BROKEN_AFTER_S = 0.3  # motion and smoothing do not carry over a longer gap
PLAINLY_NO_HAND = -3.0  # a logit that no past frames outweigh
_HEAD_START = 1.0  # of a reported hand over a newcomer
_REMEMBERED_S, _MOST_LONG_STEPS = 1.5, 3
_FRAMES_AFTER_A_GAP = 3  # that its proportions still count for, since the next hand may be another person's


@dataclass(eq=False)
class Track:
    """One hand. Positions are in the result's space, so that they hold while the camera moves."""

    is_right: bool  # as the picture shows it
    id: int | None = None  # until it is reported
    belief: float = 0.0  # log odds that it is a hand
    side_evidence: float = 0.0  # log odds that its side is right
    frames: int = 0
    unseen_s: float = math.inf
    joints_m: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    velocity: Floats = field(default_factory=lambda: np.zeros(3))  # of the palm, in metres a second
    placement: Floats = field(default_factory=lambda: np.eye(3, 4))  # its last frame's, from camera to result
    # The person's size, shape and bone lengths, and last how many clear frames have shown them.
    proportions: Floats = field(default_factory=lambda: np.zeros(len(PROPORTIONS) + 1))
    filter_state: Floats | None = None  # of the smoothing
    surfaces_m: dict[str, Floats] = field(default_factory=dict)  # the last smoothed mesh and cloud
    gestures: Gestures | None = None  # its last frame's

    @property
    def rank(self) -> float:
        """Its claim to a place, when there are more hands than places."""
        return self.belief if self.id is None else self.belief + _HEAD_START

    def weigh(self, logit: float) -> None:
        """A hand that was sure outlasts a poor frame or two. The same evidence, repeated, adds nothing."""
        remembered = (min(self.belief, MOST_BELIEF) + logit) / 2
        self.belief = logit if logit < PLAINLY_NO_HAND else max(logit, remembered)


class Tracks:
    """One stream's hands. Its frames must come one at a time."""

    def __init__(self, smooth: bool) -> None:
        self.smooth, self.ids = smooth, count()
        self.following: list[Track] = []
        self._lost: list[Track] = []
        self.timestamp: float | None = None
        self.frames_since_search = self._long_steps = 0
        self._ticked_at = 0.0

    def _check_seconds(self, timestamp: float | None) -> None:
        """In a finer unit, every frame would seem to follow a gap, and nothing would be smoothed."""
        step = 0 if timestamp is None or self.timestamp is None else timestamp - self.timestamp
        now, waited_s = time.monotonic(), time.monotonic() - self._ticked_at
        self._long_steps = self._long_steps + 1 if step >= max(LONGEST_STEP_S, 10 * waited_s) else 0
        self._ticked_at = now
        if abs(timestamp or 0) > LATEST_SECONDS or self._long_steps >= _MOST_LONG_STEPS:
            self.timestamp = timestamp
            raise BadFrameError(f"the timestamp {timestamp:g} seems to be in milliseconds or finer; give seconds")

    def tick(self, timestamp: float | None) -> None:
        """Move on to the next frame. A clock that runs backward has been restarted, as when a clip loops."""
        self._check_seconds(timestamp)
        before, self.timestamp, seconds = self.timestamp, timestamp, NOMINAL_INTERVAL_S
        if before is not None and timestamp is not None and timestamp != before:
            seconds = max(timestamp - before, 1e-4) if timestamp > before else 2 * BROKEN_AFTER_S
        self.frames_since_search += 1
        for track in self.following + self._lost:
            track.unseen_s += seconds
            if track.unseen_s > BROKEN_AFTER_S:
                track.proportions[-1] = min(track.proportions[-1], _FRAMES_AFTER_A_GAP)

    def absent(self, present: Container[Track]) -> list[Track]:
        """The hands that have been reported, and are not among those `present`."""
        return [track for track in self._lost + self.following if track.id is not None and track not in present]

    def keep(self, present: list[Track]) -> None:
        self._lost = [track for track in self.absent(present) if track.unseen_s < _REMEMBERED_S]
        self.following = present
