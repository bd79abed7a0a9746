"""The sending half of a stream: which frames go out, when, and which go out again after a reconnection."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from handvox.arrays import Array
from handvox.frames.camera import Camera
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame, check_bytes
from handvox.frames.picture import Picture, any_frame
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


def _request(request: pb.TrackRequest, frame: Frame, compress: bool) -> Callable[[], bytes]:
    """It holds a copy, since sensors reuse their buffers. Compressing waits until the frame is sure to be sent."""
    if compress:
        check_bytes(frame.depth.nbytes)
        own = replace(frame, depth=frame.depth.copy())
        return lambda: proto.with_frame(request, own, compress)
    serialized = proto.with_frame(request, frame, compress)
    return lambda: serialized


class Feed:
    """Reads `frames` on a thread of its own. A live source never waits: its newest frame replaces an unsent one."""

    def __init__(self, frames: Iterable[Array | Frame], camera: Camera | None, live: bool, compress: bool) -> None:
        self._live, self._compress, self._changed = live, compress, threading.Condition()
        self._unsent: deque[Outgoing] = deque()
        self._in_flight: dict[int, Outgoing] = {}
        self._connection, self._ended, self._closed = 0, False, False
        self._resume_at, self._window = 0.0, _MOST_IN_FLIGHT
        self.failure: Exception | None = None  # what `frames` raised
        threading.Thread(target=self._read, args=(frames, camera), daemon=True).start()

    def _read(self, frames: Iterable[Array | Frame], given: Camera | None) -> None:
        try:
            for number, frame in enumerate(map(any_frame, frames)):
                camera = None if isinstance(frame, Picture) else frame.camera_for(given)
                request = pb.TrackRequest()
                request.frame.number = number
                if self._live:  # unless the frame has its own
                    request.frame.timestamp = time.monotonic()
                outgoing = Outgoing(number, frame.source, camera, _request(request, frame, self._compress))
                with self._changed:
                    if self._live:
                        self._unsent.clear()
                    self._unsent.append(outgoing)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._live or self._closed or not self._unsent)
                    if self._closed:
                        return
        except Exception as error:
            self.failure = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def connect(self, opening: pb.TrackRequest) -> Iterator[bytes]:
        """The serialized requests of a new call. What was unanswered goes again; of a live source, the newest."""
        with self._changed:
            self._connection += 1
            again = [*self._in_flight.values(), *self._unsent]
            self._unsent, self._in_flight = deque(again[-1:] if self._live else again), {}
            self._changed.notify_all()
            return self._requests(self._connection, opening)

    def _requests(self, connection: int, opening: pb.TrackRequest) -> Iterator[bytes]:
        camera: object = opening  # which no frame's is, so the first sends its settings

        def is_over() -> bool:
            return self._closed or self._connection != connection or (self._ended and not self._unsent)

        while True:
            if (rest_s := self._resume_at - time.monotonic()) > 0:
                time.sleep(rest_s)
                if self._window == 1:  # the frame in hand has aged, and the next is never far off
                    with self._changed:
                        self._changed.wait(NOMINAL_INTERVAL_S)
            with self._changed:
                may_send = self._changed.wait_for(
                    lambda: is_over() or (self._unsent and len(self._in_flight) < self._window), _NUDGE_AFTER_S
                )
                if is_over():
                    return
                if self._resume_at > time.monotonic() or not (may_send or self._in_flight):
                    continue
                if outgoing := self._unsent.popleft() if may_send else None:
                    self._in_flight[outgoing.number] = outgoing
                    self._changed.notify_all()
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
            if self._unsent:  # a sender that is woken for nothing would delay the result
                self._changed.notify_all()
            return sent

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
