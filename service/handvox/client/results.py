"""The receiving half of a stream, which also reconnects."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import grpc

from handvox.client.feed import Feed
from handvox.errors import HandvoxError, TimedOutError, TooLargeError, UnavailableError, error_for
from handvox.result import Result
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire import proto

_RETRY_EVERY_S = 0.1
_BROKEN = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL


def to_error(failure: Any, address: str) -> HandvoxError:
    """A failed call as the error that the library would have raised."""
    code, details = failure.code(), failure.details() or ""
    if named := dict(failure.trailing_metadata() or ()).get(proto.ERROR_CODE_KEY):
        return error_for(named, details)
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return TimedOutError(f"{address} did not answer in time; raise the client's timeout")
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return TooLargeError(f"the frame is over the server's limit ({details}); shrink, crop or compress it")
    if code in _BROKEN:
        return UnavailableError(f"cannot reach {address}; is `handvox serve` running there? ({details})")
    return HandvoxError(f"{address} answered {code.name}: {details}")


class Results(Iterator[Result]):
    """Ends when its frames do, when it is dropped, or when any thread calls `close`."""

    def __init__(
        self, start: Callable[..., Any], feed: Feed, opening: pb.TrackRequest, address: str, patience_s: float
    ) -> None:
        self._start, self._feed, self._opening = start, feed, opening
        self._address, self._patience_s = address, patience_s
        self._last_frame, self._next_id, self._closed = -1, 0, False
        self._connect()

    def _connect(self) -> None:
        self._first_id = self._next_id  # each call numbers its hands from 0
        self._call = self._start(self._feed.connect(self._opening))

    def close(self) -> None:
        self._closed = True
        self._feed.source.close()
        self._call.cancel()

    __del__ = close

    def __next__(self) -> Result:
        broken_at = None
        while not self._closed:
            try:
                response = next(self._call, None)
            except grpc.RpcError as failure:
                if self._closed:
                    break
                error, now = to_error(failure, self._address), time.monotonic()
                broken_at = None if isinstance(error, TimedOutError) else broken_at or now  # idle is not broken
                if (
                    not isinstance(error, UnavailableError | TimedOutError)
                    or now - (broken_at or now) > self._patience_s
                ):
                    self.close()
                    raise error from None
                time.sleep(_RETRY_EVERY_S)
                self._connect()
                continue
            if response is None:
                self.close()
                if self._feed.source.failure:
                    raise self._feed.source.failure
            elif response.HasField("result"):
                self._feed.pause(response.pause)
                return self._read(response.result)
            else:
                self._feed.passed_over(response.passed_over)
        raise StopIteration

    def _read(self, message: pb.Result) -> Result:
        sent = self._feed.answered(message.frame)
        message.skipped, self._last_frame = message.frame - self._last_frame - 1, message.frame
        for hand in message.hands:
            hand.id += self._first_id
            self._next_id = max(self._next_id, hand.id + 1)
        result = proto.read(Result, message)
        return replace(result, source=sent.source) if sent and sent.source else result
