"""The sending half of a stream: which frames go out, when, and which go out again after a reconnection."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace

from handvox.frames.camera import Camera
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame, any_frame, with_color
from handvox.frames.limits import check_bytes
from handvox.frames.newest import Newest
from handvox.numerics.arrays import Array
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire import proto

_MOST_IN_FLIGHT = 2
_BUSY_PAUSE_S, _NUDGE_AFTER_S = 0.025, 0.25


@dataclass(frozen=True, eq=False)
class Outgoing:
    number: int
    source: str | None
    camera: Camera | None
    request: Callable[[], bytes]


def frame_for(model: str | None, value: Array | Frame, color: Array | None = None) -> Frame:
    """The frame to send. A shipped model other than `rgbd` reads one half of it, so the other stays here."""
    frame = any_frame(value) if color is None else with_color(value, color)
    if frame.depth is None or frame.color is None or model not in ("depth", "paper", "color"):
        return frame
    return replace(frame, depth=None) if model == "color" else replace(frame, color=None)


def _request(request: pb.TrackRequest, frame: Frame, compress: bool) -> Callable[[], bytes]:
    """It holds a copy, since sensors reuse their buffers. Compressing waits until the frame is sure to be sent."""
    if compress:
        check_bytes(sum(part.nbytes for part in (frame.depth, frame.color) if part is not None))
        own = replace(frame, depth=copy(frame.depth), color=copy(frame.color))
        return lambda: proto.with_frame(request, own, compress)
    serialized = proto.with_frame(request, frame, compress)
    return lambda: serialized


def _outgoing(frames: Iterable[Frame], given: Camera | None, live: bool, compress: bool) -> Iterator[Outgoing]:
    for number, frame in enumerate(frames):
        camera, request = None if frame.depth is None else frame.camera_for(given), pb.TrackRequest()
        request.frame.number = number
        if live:  # unless the frame has its own
            request.frame.timestamp = time.monotonic()
        yield Outgoing(number, frame.source, camera, _request(request, frame, compress))


class Feed:
    """Reads `frames` on a thread of its own. A live source never waits: its newest frame replaces an unsent one."""

    def __init__(self, frames: Iterable[Frame], camera: Camera | None, live: bool, compress: bool) -> None:
        self.source = Newest[Outgoing]()
        self._live, self._changed, self._connection = live, self.source.changed, 0
        self._again: deque[Outgoing] = deque()  # of a recording: what a broken connection left unanswered
        self._in_flight: dict[int, Outgoing] = {}
        self._resume_at, self._window = 0.0, _MOST_IN_FLIGHT
        self.source.fill_from(_outgoing(frames, camera, live, compress), live=live)

    def connect(self, opening: pb.TrackRequest) -> Iterator[bytes]:
        """The serialized requests of a new call. What was unanswered goes again; of a live source, the newest."""
        with self._changed:
            self._connection += 1
            unanswered, self._in_flight = [*self._in_flight.values()], {}
            if not self._live:
                self._again.extendleft(reversed(unanswered))
            elif unanswered and not self.source.waiting:
                self.source.put(unanswered[-1])
            self._changed.notify_all()
            return self._requests(self._connection, opening)

    @property
    def _has_unsent(self) -> bool:
        return bool(self._again or self.source.waiting)

    def _requests(self, connection: int, opening: pb.TrackRequest) -> Iterator[bytes]:
        camera: object = opening  # which no frame's is, so the first sends its settings

        def is_over() -> bool:
            return self.source.closed or self._connection != connection or (self.source.ended and not self._has_unsent)

        while True:
            if (rest_s := self._resume_at - time.monotonic()) > 0:
                time.sleep(rest_s)
                if self._window == 1:  # the frame in hand has aged, and the next is never far off
                    with self._changed:
                        self._changed.wait(NOMINAL_INTERVAL_S)
            with self._changed:
                may_send = self._changed.wait_for(
                    lambda: is_over() or (self._has_unsent and len(self._in_flight) < self._window), _NUDGE_AFTER_S
                )
                if is_over():
                    return
                if self._resume_at > time.monotonic() or not (may_send or self._in_flight):
                    continue
                outgoing = None
                if may_send:
                    outgoing = self._again.popleft() if self._again else self.source.take()[0]
                    self._in_flight[outgoing.number] = outgoing
            if outgoing is None:  # Traefik tells of a lost server only once the caller sends again
                yield b""
                continue
            if outgoing.camera is not camera:
                camera, settings = outgoing.camera, pb.TrackRequest()
                settings.CopyFrom(opening)
                if outgoing.camera:
                    proto.fill(settings.camera, outgoing.camera)
                yield settings.SerializeToString()
            yield outgoing.request()

    def pause(self, seconds: float) -> None:
        """Send no live frame for this long. A server that is this busy gets one frame a turn."""
        if self._live:
            self._resume_at = time.monotonic() + seconds
            self._window = 1 if seconds > _BUSY_PAUSE_S else _MOST_IN_FLIGHT

    def passed_over(self, number: int) -> None:
        """This frame will get no result, which makes room for another."""
        with self._changed:
            self._in_flight.pop(number, None)
            self._changed.notify_all()

    def answered(self, number: int) -> Outgoing | None:
        """The frame that a result is for. No earlier one will get a result now."""
        with self._changed:
            sent = self._in_flight.get(number)
            self._in_flight = {later: outgoing for later, outgoing in self._in_flight.items() if later > number}
            if self._has_unsent:  # a sender that is woken for nothing would delay the result
                self._changed.notify_all()
            return sent
