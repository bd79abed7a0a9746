"""A bounded load generator. Each stream is paced like a sensor, and latency runs from when a frame was due."""

import http.client
import json
import os
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import urlencode, urlsplit

import numpy as np

from handvox.errors import BadOptionError, OverloadedError, UnavailableError, error_for
from handvox.frames.camera import Camera
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame
from handvox.numerics.arrays import Array, Floats

Transport = Literal["grpc", "websocket", "rest"]
MOST_STREAMS = 256
_WARM_UP_S, _PATIENCE_S, _MOST_IN_FLIGHT = 1.0, 10.0, 2
_HELD_SHARE, _HELD_MS = 0.98, 1000 * NOMINAL_INTERVAL_S
_Answers = Iterator[float]  # as each answer arrives, when its frame was due


@dataclass(frozen=True)
class Target:
    transport: Transport
    address: str  # HOST:PORT
    tls: bool = False

    @classmethod
    def of(cls, server: str) -> "Target":
        """HOST:PORT is gRPC, ws://HOST:PORT WebSocket, and http://HOST:PORT REST. grpcs, wss and https use TLS."""
        kinds: dict[str, Transport] = {"grpc": "grpc", "ws": "websocket", "http": "rest"}
        url = urlsplit(server if "://" in server else f"grpc://{server}")
        plain = url.scheme if url.scheme in kinds else url.scheme.removesuffix("s")
        if plain not in kinds or not url.netloc or url.path.strip("/") or url.query:
            raise BadOptionError(f"--server must be HOST:PORT, ws://HOST:PORT or http://HOST:PORT, not {server!r:.60}")
        return cls(kinds[plain], url.netloc, plain != url.scheme)


@dataclass(frozen=True, eq=False)
class Outcome:
    served: Floats  # for each stream, the share of its frames that were answered
    latencies_ms: Floats

    def percentile_ms(self, percent: float) -> float:
        return float(np.percentile(self.latencies_ms, percent)) if len(self.latencies_ms) else np.inf

    @property
    def held(self) -> bool:
        """Every stream got 98% of its answers, and 99% of all came before the next frame was due."""
        return bool(self.served.min() >= _HELD_SHARE and self.percentile_ms(99) <= _HELD_MS)


@dataclass(frozen=True, eq=False)
class Sensor:
    depths: Sequence[Array]
    camera: Camera
    start: float
    count: int

    def frames(self, *, skipping: bool = False) -> Iterator[tuple[float, Array]]:
        """Each frame on time, with when it was due. If `skipping`, a late caller gets the newest."""
        for index in range(self.count):
            due = self.start + index * NOMINAL_INTERVAL_S
            if not skipping or time.monotonic() < due + NOMINAL_INTERVAL_S:
                time.sleep(max(due - time.monotonic(), 0))
                yield due, self.depths[index % len(self.depths)]

    @property
    def query(self) -> str:
        if self.camera.rays is not None:
            raise BadOptionError("a table of rays does not fit in a query; load the server's gRPC address")
        (height, width), dtype = self.depths[0].shape, self.depths[0].dtype.name
        camera = {name: ",".join(map(str, np.ravel(value))) for name, value in self.camera.given().items()}
        return urlencode(camera | {"width": width, "height": height, "dtype": dtype, "mesh": "true"})


def looped(frames: Sequence[Frame]) -> tuple[list[Frame], Camera]:
    """A user's depth frames, forth and back so that they loop without a jump, and the first one's camera."""
    first, camera = frames[0].pixels, frames[0].camera_for(None)
    if any((frame.pixels.shape, frame.pixels.dtype) != (first.shape, first.dtype) for frame in frames):
        raise BadOptionError("the frames differ in size or type; give one sensor's frames")
    if first.dtype.kind != "f" and camera.depth_unit is None:
        camera = replace(camera, depth_unit=0.001)  # which also holds for wide integers, sent as floats
    sent = [Frame(frame.pixels.astype("<u2" if first.dtype.str[1:] == "u2" else "<f4")) for frame in frames]
    return sent + sent[-2:0:-1], replace(camera, color=None)


def _headers() -> dict[str, str]:
    key = os.environ.get("HANDVOX_API_KEY")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _unpacked(message: bytes | str) -> Any:
    if isinstance(message, str) or message.startswith(b'{"error"'):
        raise error_for(**json.loads(message)["error"])
    return json.loads(message[4 : 4 + struct.unpack_from("<I", message)[0]])


def _over_grpc(target: Target, sensor: Sensor) -> _Answers:
    from handvox import Client

    with Client(target.address, tls=target.tls) as client:
        frames = (Frame(depth, due) for due, depth in sensor.frames())
        for result in client.track(frames, sensor.camera, live=True, mesh=True):
            if not result.error and result.timestamp is not None:
                yield result.timestamp


def _over_rest(target: Target, sensor: Sensor) -> _Answers:
    kind = http.client.HTTPSConnection if target.tls else http.client.HTTPConnection
    path, headers = f"/v1/estimate?{sensor.query}", _headers() | {"Accept": "application/octet-stream"}
    with closing(kind(target.address, timeout=_PATIENCE_S)) as connection:
        for due, depth in sensor.frames(skipping=True):
            connection.request("POST", path, depth.tobytes(), headers)
            response = connection.getresponse()
            if response.status == OverloadedError.http_status:
                response.read()
            elif response.status != 200 and "json" not in response.getheader("Content-Type", ""):
                raise http.client.HTTPException(f"it answered {response.status}")
            elif "error" not in _unpacked(response.read()):
                yield due


def _over_websocket(target: Target, sensor: Sensor) -> _Answers:
    from websockets.sync.client import connect

    url = f"{'wss' if target.tls else 'ws'}://{target.address}/v1/track?{sensor.query}&packed=true"
    in_flight, changed = list[float](), threading.Condition()
    with (
        connect(url, additional_headers=_headers(), compression=None, proxy=None) as socket,
        ThreadPoolExecutor(1) as pool,
    ):

        def send() -> None:
            for due, depth in sensor.frames(skipping=True):
                if len(in_flight) < _MOST_IN_FLIGHT:
                    in_flight.append(due)
                    socket.send(json.dumps({"timestamp": due}))
                    socket.send(depth.tobytes())
            with changed:
                changed.wait_for(lambda: not in_flight, _PATIENCE_S)
            socket.close()

        pool.submit(send)
        for result in map(_unpacked, socket):
            with changed:
                while in_flight and in_flight[0] <= result.get("timestamp", np.inf):
                    in_flight.pop(0)
                changed.notify()
            if "error" not in result:
                yield result["timestamp"]


_SENDERS = {"grpc": _over_grpc, "websocket": _over_websocket, "rest": _over_rest}


def offer(
    answers: Callable[[Sensor], _Answers], depths: Sequence[Array], camera: Camera, streams: int, seconds: float
) -> Outcome:
    """So many sensors for so long, after a second that is not counted."""
    count, skipped = round(seconds / NOMINAL_INTERVAL_S), round(_WARM_UP_S / NOMINAL_INTERVAL_S)
    starts = time.monotonic() + 0.3 + np.random.default_rng(0).random(streams) * NOMINAL_INTERVAL_S  # not in step

    def latencies_ms(start: float) -> list[float]:
        counted_from = start + (skipped - 0.5) * NOMINAL_INTERVAL_S
        sensor = Sensor(depths, camera, start, skipped + count)
        return [(time.monotonic() - due) * 1000 for due in answers(sensor) if due > counted_from]

    with ThreadPoolExecutor(streams) as pool:
        each = list(pool.map(latencies_ms, starts.tolist()))
    return Outcome(np.array([len(own) / count for own in each]), np.concatenate(each))


def sender(target: Target) -> Callable[[Sensor], _Answers]:
    from websockets.exceptions import WebSocketException

    def answers(sensor: Sensor) -> _Answers:
        try:
            yield from _SENDERS[target.transport](target, sensor)
        except OverloadedError:
            return
        except (OSError, ssl.SSLError, http.client.HTTPException, WebSocketException) as error:
            raise UnavailableError(
                f"cannot use {target.address} ({error}); is `handvox serve` running there?"
            ) from None

    return answers


def ramp(run: Callable[[int], Outcome]) -> Iterator[tuple[int, Outcome]]:
    """Doubles the streams until they are not held, then halves the gap, to find the most that are."""
    held, failed = 0, MOST_STREAMS + 1
    while failed - held > max(held // 10, 1):
        streams = (
            min(max(2 * held, 1), (held + failed) // 2)
            if failed <= MOST_STREAMS
            else min(max(2 * held, 1), MOST_STREAMS)
        )
        outcome = run(streams)
        yield streams, outcome
        held, failed = (streams, failed) if outcome.held else (held, streams)
