"""Hands through a stream: each is looked for where it was, and keeps its id and side.

A look that is aligned to a hand's last pose tends to find that pose again, whatever is there. So such looks only
place a hand. Belief in it comes from searches that start afresh, as a single frame's does.
"""

import math
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import numpy as np

from handvox.arrays import Floats, Integers, centre_of
from handvox.frames.frame import NOMINAL_INTERVAL_S
from handvox.frames.view import View
from handvox.options import HANDS_IN_A_STREAM, Options
from handvox.pipeline.fit import Build
from handvox.pipeline.locate import Candidate
from handvox.pipeline.method import Method
from handvox.pipeline.outputs import Geometry, describe, measure
from handvox.pipeline.search import (
    SAME_HAND_M,
    WORTH_A_SECOND_LOOK,
    Query,
    Sighting,
    confirm,
    glance,
    hands_among,
    is_apart,
    look_at,
    propose,
)
from handvox.pipeline.smoothing import Smoother
from handvox.pipeline.steps import Steps
from handvox.result import Hand

_SEARCH_EVERY = 8  # frames, while every hand is sure
# Logits of being a hand.
_SURE = 2.0  # a hand below this is checked on every frame
_SURE_AT_ONCE, _FRAMES_TO_CONFIRM = 1.0, 3  # a new hand below this is reported once it has lasted so many frames
_MOST_BELIEF, _PLAINLY_NONE = 4.0, -3.0  # what past frames can count for, and what no past outweighs
_HEAD_START = 1.0  # of a reported hand over a newcomer
_REMEMBERED_S = 1.5
BROKEN_AFTER_S = 0.3  # motion and smoothing do not carry over a longer gap
_REACH_M, _REACH_M_S = 0.15, 2.0  # how far a hand can have gone while unseen
_MOST_SIDE_EVIDENCE, WRONG_SIDE = 12.0, -3.0


def seconds_between(before: float | None, now: float | None) -> float:
    """Of two frames' timestamps. A clock that runs backward has been restarted, as when a clip loops."""
    if before is None or now is None or now == before:
        return NOMINAL_INTERVAL_S
    return max(now - before, 1e-4) if now > before else 2 * BROKEN_AFTER_S


def gathered_evidence(so_far: float, seen: Sighting) -> float:
    """That a track has the right side. No one frame counts for much, and old frames do not count for ever."""
    return min(so_far + min(max(seen.side_evidence, -3), 3), _MOST_SIDE_EVIDENCE)


@dataclass(eq=False)
class _Track:
    """In the result's space, so that it holds while the camera moves."""

    is_right: bool  # as the picture shows it
    joints_m: Floats
    id: int | None = None  # until it is reported
    belief: float = 0.0  # log odds that it is a hand
    frames: int = 0
    build: Build = field(default_factory=Build)
    velocity: Floats = field(default_factory=lambda: np.zeros(3))
    side_evidence: float = 0.0
    unseen_s: float = math.inf
    smoother: Smoother | None = None

    @property
    def rank(self) -> float:
        """Its claim to a place, when there are more hands than places."""
        return self.belief if self.id is None else self.belief + _HEAD_START

    def weigh(self, logit: float) -> None:
        """A hand that was sure outlasts a poor frame or two. The same evidence, repeated, adds nothing."""
        remembered = (min(self.belief, _MOST_BELIEF) + logit) / 2
        self.belief = logit if logit < _PLAINLY_NONE else max(logit, remembered)

    def advance(self, geometry: Geometry, seen: Sighting, smooth: bool, palm: Integers) -> Geometry:
        broken = self.unseen_s > BROKEN_AFTER_S
        if not smooth:
            self.smoother = None
        elif broken or self.smoother is None:
            self.smoother = Smoother(geometry)
        else:
            geometry = self.smoother(geometry, float(seen.pose.errors_m.mean()), self.unseen_s)
        joints_m = geometry.joints_m
        moved_m = centre_of((joints_m - self.joints_m)[palm])
        self.velocity = np.zeros(3) if broken else 0.4 * self.velocity + 0.6 * moved_m / self.unseen_s
        self.side_evidence = gathered_evidence(self.side_evidence, seen)
        self.joints_m, self.unseen_s = joints_m, 0.0
        return geometry


class Tracks:
    """One stream's memory. Its frames must come one at a time."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._following: list[_Track] = []
        self._lost: list[_Track] = []
        self._ids = count()
        self._timestamp: float | None = None
        self._since_search = 0

    def update(self, view: View, timestamp: float | None, options: Options, smooth: bool) -> Steps[list[Hand]]:
        self._tick(timestamp)
        query, sightings = Query.of(view, options, HANDS_IN_A_STREAM), dict[_Track, Sighting]()
        for track in sorted(self._following, key=lambda track: -track.belief):
            seen = yield from self._follow(view, track, query.is_right)
            if seen and is_apart(seen.pose.centre_m, sightings.values(), SAME_HAND_M / 2):
                sightings[track] = seen
        if self._search_is_due(view, query, sightings):
            sightings = yield from self._search(view, query, sightings)
        kept = sorted(sightings, key=lambda track: -track.rank)[: query.max_hands]
        self._lost = [track for track in self._absent(kept) if track.unseen_s < _REMEMBERED_S]
        self._following, hands = kept, []
        for track in kept:
            track.frames += 1
            if track.id is None and (track.belief > _SURE_AT_ONCE or track.frames >= _FRAMES_TO_CONFIRM):
                track.id = next(self._ids)
            seen = sightings[track]
            geometry, occupancy = yield from measure(self._method, view, seen, options, track.build)
            timed = timestamp is not None and track.unseen_s <= BROKEN_AFTER_S
            geometry = track.advance(geometry, seen, smooth, self._method.layout.palm)
            if track.id is not None:
                velocity = track.velocity if timed else None
                hands.append(
                    describe(view, seen, geometry, occupancy, options, self._method.layout, track.id, velocity)
                )
        return sorted(hands, key=lambda hand: hand.id or 0)

    def _absent(self, present: Container[_Track]) -> list[_Track]:
        """The hands that have been reported, and are not among those `present`."""
        return [track for track in (*self._lost, *self._following) if track.id is not None and track not in present]

    def _tick(self, timestamp: float | None) -> None:
        seconds, self._timestamp = seconds_between(self._timestamp, timestamp), timestamp
        self._since_search += 1
        for track in (*self._following, *self._lost):
            track.unseen_s += seconds
            if track.unseen_s > BROKEN_AFTER_S:
                track.build.loosen()

    def _follow(self, view: View, track: _Track, told_side: bool | None) -> Steps[Sighting | None]:
        """Look where its motion predicts a hand. That look can lose it or put it in doubt, but not raise its score."""
        expected_m = view.from_space(track.joints_m + track.velocity * min(track.unseen_s, 0.1))
        wrong_side = track.side_evidence < WRONG_SIDE if told_side is None else told_side != track.is_right
        if wrong_side or centre_of(expected_m)[2] < 0.05:
            track.side_evidence = 0
            return None  # the search that follows reads its side afresh
        seen = yield from look_at(view.depth, self._method, expected_m, track.is_right)
        if seen.logit > WORTH_A_SECOND_LOOK and seen.is_off_centre:
            seen = yield from look_at(view.depth, self._method, seen.pose.joints_m, track.is_right)
        return replace(seen, logit=track.belief) if seen.logit > WORTH_A_SECOND_LOOK else None

    def _search_is_due(self, view: View, query: Query, followed: dict[_Track, Sighting]) -> bool:
        has_room = len(followed) < query.max_hands
        return (
            not followed
            or self._since_search >= _SEARCH_EVERY
            or any(min(seen.logit, seen.pose.hand_logit) < _SURE for seen in followed.values())
            or not all(query.admits(view.depth, seen) for seen in followed.values())
            or (has_room and any(track.unseen_s < BROKEN_AFTER_S for track in self._absent(followed)))
        )

    def _search(self, view: View, query: Query, followed: dict[_Track, Sighting]) -> Steps[dict[_Track, Sighting]]:
        """The followed hands that the frame itself bears out, and any new ones that may take a place."""
        self._since_search, sightings = 0, dict[_Track, Sighting]()
        candidates = yield from propose(view.depth, self._method, query)
        for track, seen in followed.items():
            track.weigh((yield from self._rate_afresh(view, track, seen, candidates)))
            seen = replace(seen, logit=track.belief)
            if query.admits(view.depth, seen) and is_apart(seen.pose.centre_m, sightings.values()):
                sightings[track] = seen
        if sum(track.belief > _MOST_BELIEF for track in sightings) < query.max_hands:
            for seen in (yield from hands_among(view.depth, self._method, query, candidates, [*sightings.values()])):
                track, seen = yield from self._identify(view, seen, self._absent(sightings))
                track.belief, sightings[track] = seen.logit, seen
        return sightings

    def _rate_afresh(self, view: View, track: _Track, seen: Sighting, candidates: list[Candidate]) -> Steps[float]:
        """The logit that a single frame's search gives at a followed hand's place."""
        method, centre_m = self._method, seen.pose.centre_m
        near = (each for each in candidates if math.dist(each.centre_m, centre_m) < SAME_HAND_M)
        first = yield from glance(view.depth, method, next(near, Candidate(centre_m, method.least_detector_logit - 1)))
        if first is None:
            return -math.inf
        if first.logit > _SURE:  # no last look is needed to bear it out
            return first.rating(method, seen).logit
        fresh = yield from confirm(method, first, partial(look_at, view.depth, method), track.is_right)
        return fresh.logit if fresh and math.dist(fresh.pose.centre_m, centre_m) < SAME_HAND_M else -math.inf

    def _identify(self, view: View, seen: Sighting, absent: list[_Track]) -> Steps[tuple[_Track, Sighting]]:
        """The `absent` track that this hand continues, or a new one."""

        def apart_m(track: _Track) -> float:
            return math.dist(view.from_space(track.joints_m.mean(0)), seen.pose.centre_m)

        for track in sorted(absent, key=lambda track: (track.is_right != seen.is_right, apart_m(track))):
            if track.is_right == seen.is_right and apart_m(track) < _REACH_M + _REACH_M_S * track.unseen_s:
                return track, seen
            if (
                track.side_evidence > 0 and apart_m(track) < _REACH_M and track.unseen_s < BROKEN_AFTER_S
            ):  # one frame's side counts for less
                again = yield from look_at(view.depth, self._method, seen.pose.joints_m, track.is_right)
                if again.is_hand and again.side_evidence + track.side_evidence / 3 > seen.side_evidence:
                    return track, replace(again, logit=seen.logit)
        return _Track(seen.is_right, seen.pose.joints_m), seen
