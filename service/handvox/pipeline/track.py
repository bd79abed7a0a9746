"""Hands through a stream: each is looked for where it was, and keeps its id and side."""

import math
from dataclasses import dataclass, field

import numpy as np

from handvox.arrays import Floats, Integers, centre_of
from handvox.frames.frame import NOMINAL_INTERVAL_S
from handvox.frames.view import View
from handvox.options import Options
from handvox.pipeline.fit import Build
from handvox.pipeline.method import Method
from handvox.pipeline.outputs import Geometry, describe, measure
from handvox.pipeline.search import SAME_HAND_M, Sighting, find_hands, look_at, shown_side
from handvox.pipeline.smoothing import Smoother
from handvox.pipeline.steps import Steps
from handvox.result import Hand

_MOST_HANDS = 2
_SEARCH_EVERY = 8  # frames, for a second hand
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

    id: int
    is_right: bool  # as the picture shows it
    joints_m: Floats
    build: Build = field(default_factory=Build)
    velocity: Floats = field(default_factory=lambda: np.zeros(3))
    side_evidence: float = 0.0
    unseen_s: float = math.inf
    smoother: Smoother | None = None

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
        self._next_id = 0
        self._timestamp: float | None = None
        self._since_search = 0

    def update(self, view: View, timestamp: float | None, options: Options, smooth: bool) -> Steps[list[Hand]]:
        self._tick(timestamp)
        sightings: dict[_Track, Sighting] = {}
        for track in self._following:
            seen = yield from self._follow(view, track, shown_side(view, options))
            if seen and all(
                math.dist(seen.pose.centre_m, o.pose.centre_m) > SAME_HAND_M / 2 for o in sightings.values()
            ):
                sightings[track] = seen
        missed = [track for track in self._following if track not in sightings]
        self._lost = [track for track in (*self._lost, *missed) if track.unseen_s < _REMEMBERED_S]

        room = (_MOST_HANDS if options.box is None else 1) - len(sightings)
        recently_lost = any(track.unseen_s < BROKEN_AFTER_S for track in self._lost)
        if room > 0 and (not sightings or recently_lost or self._since_search >= _SEARCH_EVERY):
            self._since_search = 0
            box, known = view.box(options.box), list(sightings.values())
            for seen in (yield from find_hands(view.depth, self._method, shown_side(view, options), box, known))[:room]:
                track, seen = yield from self._identify(view, seen)
                sightings[track] = seen

        self._following, hands = sorted(sightings, key=lambda track: track.id), []
        for track in self._following:
            geometry, occupancy = yield from measure(self._method, view, sightings[track], options, track.build)
            timed = timestamp is not None and track.unseen_s <= BROKEN_AFTER_S
            geometry = track.advance(geometry, sightings[track], smooth, self._method.layout.palm)
            hands.append(
                describe(
                    view,
                    sightings[track],
                    geometry,
                    occupancy,
                    options,
                    self._method.layout,
                    track.id,
                    track.velocity if timed else None,
                )
            )
        return hands

    def _tick(self, timestamp: float | None) -> None:
        seconds, self._timestamp = seconds_between(self._timestamp, timestamp), timestamp
        self._since_search += 1
        for track in (*self._following, *self._lost):
            track.unseen_s += seconds
            if track.unseen_s > BROKEN_AFTER_S:
                track.build.loosen()

    def _follow(self, view: View, track: _Track, told_side: bool | None) -> Steps[Sighting | None]:
        expected_m = view.from_space(track.joints_m + track.velocity * min(track.unseen_s, 0.1))
        wrong_side = track.side_evidence < WRONG_SIDE if told_side is None else told_side != track.is_right
        if wrong_side or centre_of(expected_m)[2] < 0.05:
            track.side_evidence = 0
            return None  # the search that follows reads its side afresh
        seen = yield from look_at(view.depth, self._method, expected_m, track.is_right)
        if seen.is_hand and seen.is_off_centre:
            seen = yield from look_at(view.depth, self._method, seen.pose.joints_m, track.is_right)
        return seen if seen.is_hand else None

    def _identify(self, view: View, seen: Sighting) -> Steps[tuple[_Track, Sighting]]:
        """The lost track that this hand continues, or a new one."""

        def apart_m(track: _Track) -> float:
            return math.dist(view.from_space(track.joints_m.mean(0)), seen.pose.centre_m)

        for track in sorted(self._lost, key=lambda track: (track.is_right != seen.is_right, apart_m(track))):
            if track.is_right == seen.is_right and apart_m(track) < _REACH_M + _REACH_M_S * track.unseen_s:
                self._lost.remove(track)
                return track, seen
            if (
                track.side_evidence > 0 and apart_m(track) < _REACH_M and track.unseen_s < BROKEN_AFTER_S
            ):  # one frame's side counts for less
                again = yield from look_at(view.depth, self._method, seen.pose.joints_m, track.is_right)
                if again.is_hand and again.side_evidence + track.side_evidence / 3 > seen.side_evidence:
                    self._lost.remove(track)
                    return track, again
        self._next_id += 1
        return _Track(self._next_id - 1, seen.is_right, seen.pose.joints_m), seen
