"""Tracking over WebSocket: settings as JSON text, frames as binary messages."""

import asyncio
import base64
import traceback
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import Any

import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect

from handvox.errors import BadCameraError, BadOptionError, HandvoxError
from handvox.frames.array_files import decode_npy
from handvox.frames.camera import Camera
from handvox.options import Options
from handvox.result import Result
from handvox.server.service import Service
from handvox.server.stream import Incoming, Stream
from handvox.wire.json import to_json, to_packed
from handvox.wire.query import TRACK_PARAMETERS, FrameParameters, StreamParameters, sort_values
from handvox.wire.request import EncodedFrame

_PROTOCOL, _KEY_PREFIX = "handvox", "key."
_TRY_AGAIN_LATER, _POLICY_VIOLATION = 1013, 1008


class _Conversation:
    """The settings so far. They start as the query's, and each text message changes some."""

    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        self._lens: dict[str, Any] = {}
        self._options: dict[str, Any] = {}
        self._framing: dict[str, Any] = {}
        self._stream: dict[str, Any] = {}
        self._camera: Camera | None = None
        self._pose: Any = None
        self._unused_rays = ExitStack()  # until a frame comes, and the stream counts them
        self._depth: bytes | None = None  # until its picture comes
        self._depth_held = ExitStack()
        self._update(socket.query_params.multi_items())

    def _update(self, pairs: Any) -> None:
        lens, options, framing, stream = sort_values(pairs, *TRACK_PARAMETERS)
        self._pose = lens.pop("camera_to_world", self._pose)  # changes with each frame, and needs no new camera
        if lens.get("rays") is not None:
            try:
                lens["rays"] = decode_npy(base64.b64decode(lens["rays"]))
            except (ValueError, TypeError) as error:
                raise BadCameraError(f"rays must be a .npy file in base64 ({error})") from None
            self._unused_rays.close()
            self._unused_rays.enter_context(self._service.holding_rays(lens["rays"]))
        if lens:
            self._lens, self._camera = self._lens | lens, None
        self._options |= options
        self._framing |= framing
        self._stream |= stream
        self._asked, self._mode = Options(**self._options), StreamParameters(**self._stream)
        if not 0 <= (self._mode.frame or 0) < 2**53:
            raise BadOptionError(f"frame must be a number from 0 up, not {self._mode.frame}")

    async def serve(self) -> None:
        try:
            await Stream(self._service, self._send).serve(self._requests())
        finally:
            self._unused_rays.close()
            self._depth_held.close()
            self._lens, self._camera, self._depth = {}, None, None

    async def _requests(self) -> AsyncIterator[Incoming]:
        while True:
            message = await self._socket.receive()
            if message["type"] == "websocket.disconnect":
                raise ConnectionResetError
            if message.get("bytes") is None:
                self._update(_json_object(message.pop("text")).items())
                continue
            if self._mode.with_color and self._depth is None:
                self._depth_held.enter_context(self._service.holding(len(message["bytes"])))
                self._depth = message.pop("bytes")
                continue
            if not (self._camera or self._service.takes_pictures(self._asked)):
                self._camera = Camera(**self._lens)
                self._lens["rays"] = self._camera.rays  # so that there is one copy
                self._unused_rays.close()
            framing = FrameParameters(**self._framing)
            data, color = (message.pop("bytes"), b"") if self._depth is None else (self._depth, message.pop("bytes"))
            self._depth = None
            self._depth_held.close()
            frame = EncodedFrame(
                data,
                self._lens.get("width"),
                self._lens.get("height"),
                **vars(framing),
                number=self._stream.pop("frame", None),
                camera_to_world=self._pose,
                color=color,
            )
            self._framing.pop("timestamp", None)
            yield Incoming(frame, self._camera, self._asked, self._mode.recording, self._mode.smooth)
            del frame, data, color

    async def _send(self, message: Result | int) -> None:
        try:
            if isinstance(message, Result) and self._mode.packed:
                await self._socket.send_bytes(to_packed(message))
            elif isinstance(message, Result):
                await self._socket.send_text(to_json(message).decode())
        except (WebSocketDisconnect, RuntimeError) as error:
            raise ConnectionResetError from error


def _json_object(text: str) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(values := orjson.loads(text), dict):
            return values
    raise BadOptionError(
        'a text message must be a JSON object of settings, like {"timestamp": 1.5}; send frames as binary'
    )


def _authorization(socket: WebSocket) -> str | None:
    """A browser cannot set headers on a WebSocket, so it offers the key, in hex, as a subprotocol."""
    for protocol in socket.scope.get("subprotocols", ()):
        if protocol.startswith(_KEY_PREFIX):
            with suppress(ValueError):
                return "Bearer " + bytes.fromhex(protocol.removeprefix(_KEY_PREFIX)).decode()
    return socket.headers.get("authorization")


async def track(service: Service, socket: WebSocket) -> None:
    # Accepting first lets a browser read why it is refused.
    await socket.accept(_PROTOCOL if _PROTOCOL in socket.scope.get("subprotocols", ()) else None)
    try:
        with service.telemetry.request("websocket", socket.scope["request_id"], socket.headers.get("traceparent")):
            service.authorize(_authorization(socket))
            with service.stream_slot(), suppress(ConnectionResetError):  # closing is how a WebSocket ends
                await _Conversation(service, socket).serve()
    except HandvoxError as error:
        traceback.clear_frames(error.__traceback__)  # which hold what was sent, while the peer is being told
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
            async with asyncio.timeout(1):
                await socket.send_json({"error": {"code": error.code, "message": str(error)}})
                await socket.close(_TRY_AGAIN_LATER if error.http_status == 503 else _POLICY_VIOLATION, error.code)
