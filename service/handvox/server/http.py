"""The HTTP server that carries REST, WebSockets and the viewer."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from handvox.demo import CLIP
from handvox.errors import BadOptionError, HandvoxError
from handvox.server.guard import Guard, is_loopback, refusal
from handvox.server.logs import LoggedHandshakes
from handvox.server.processes import host_and_port, listener
from handvox.server.settings import Settings

_VIEWER = Path(__file__).parent / "viewer"
_CONTENT_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


def viewer_app(settings: Settings) -> FastAPI:
    """An app that serves the viewer's files, behind the guard. The caller adds the routes."""
    app: FastAPI = FastAPIOffline(
        title="handvox",
        version=version("handvox"),
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        swagger_ui_parameters={"validatorUrl": None},
    )

    @app.exception_handler(HandvoxError)
    async def refuse(_: Request, error: HandvoxError) -> Response:
        return refusal(error)

    @app.exception_handler(ConnectionResetError)
    async def caller_left(*_: object) -> Response:
        return Response(status_code=499)

    @app.get("/", include_in_schema=False)
    async def viewer() -> Response:
        return FileResponse(_VIEWER / "index.html", headers={"Content-Security-Policy": _CONTENT_POLICY})

    app.mount("/viewer", StaticFiles(directory=_VIEWER))
    app.mount("/clip", StaticFiles(directory=CLIP))
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    app.add_middleware(Guard, settings.origins, is_loopback(settings.host))
    return app


_SMALL_MESSAGE_BYTES = 2**21


def _impatient_protocol(seconds: float) -> type[HttpToolsProtocol]:
    """uvicorn waits for a request's headers for ever, so silent connections would use up the process's files."""

    class Impatient(HttpToolsProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._giving_up = self.loop.call_later(seconds, transport.close)

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._giving_up.cancel()
            self._giving_up = self.loop.call_later(seconds, self.transport.close)

        def on_headers_complete(self) -> None:
            self._giving_up.cancel()
            super().on_headers_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._giving_up.cancel()
            super().connection_lost(exc)

    return Impatient


def _thrifty_websockets(most_bytes: int) -> type[WebSocketsSansIOProtocol]:
    """A message is only seen once it is whole. So past this many unfinished bytes, only the oldest is read on."""
    unfinished: dict[WebSocketsSansIOProtocol, int] = {}

    class Thrifty(WebSocketsSansIOProtocol):
        def data_received(self, data: bytes) -> None:
            unfinished[self] = unfinished.get(self, 0) + len(data)
            super().data_received(data)
            if unfinished.get(self, 0) > _SMALL_MESSAGE_BYTES and sum(unfinished.values()) > most_bytes:
                large = (each for each, size in unfinished.items() if size > _SMALL_MESSAGE_BYTES)
                if next(large) is not self:
                    self.transport.pause_reading()

        def handle_text(self, event: Frame) -> None:
            super().handle_text(event)
            event.data = b""  # the parser keeps its last frame until the next comes

        def handle_bytes(self, event: Frame) -> None:
            super().handle_bytes(event)
            event.data = b""

        def send_receive_event_to_app(self) -> None:
            self._finished()
            super().send_receive_event_to_app()

        def connection_lost(self, exc: Exception | None) -> None:
            self._finished()
            super().connection_lost(exc)

        def _finished(self) -> None:
            if unfinished.pop(self, 0) > _SMALL_MESSAGE_BYTES:
                for other in unfinished:
                    if not (other.read_paused or other.transport.is_closing()):
                        other.transport.resume_reading()

    return Thrifty


class HttpServer(uvicorn.Server):
    """Binds at once, so that a taken port is a plain refusal, and leaves signals to its owner."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        config = uvicorn.Config(
            app,
            http=_impatient_protocol(settings.idle_timeout),
            ws=_thrifty_websockets(settings.max_body_bytes),
            log_config=None,
            access_log=False,
            lifespan="off",
            server_header=False,
            ws_max_size=settings.max_body_bytes,
            ws_per_message_deflate=False,  # deflating a frame takes longer than finding its hand
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            timeout_graceful_shutdown=max(round(settings.drain_timeout), 1),
        )
        super().__init__(config)
        try:
            config.load()
        except OSError as error:
            raise BadOptionError(f"--tls-cert and --tls-key must be a matching pair of PEM files ({error})") from None
        if config.ssl:
            config.ssl.sslobject_class = LoggedHandshakes
        self._socket = listener(settings, "http", shared=settings.process_count > 1)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = host_and_port(settings.host, self._socket.getsockname()[1])
        self.url = f"{'https' if settings.tls_cert else 'http'}://{address}"

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def serve_until_told(self) -> None:
        await self.serve([self._socket])
