"""`handvox stream --view`: one stream's results, shown to browsers on this machine only."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from handvox.drawing.overlays import preview_jpeg
from handvox.frames.frame import Frame
from handvox.hand.topology import Topology
from handvox.options import Axes
from handvox.result import Result
from handvox.server.http import HttpServer, viewer_app
from handvox.server.rest import rest_routes
from handvox.server.service import Service
from handvox.server.settings import Settings
from handvox.server.websocket import track
from handvox.wire.json import to_json, to_packed


@dataclass(frozen=True)
class _Shown:
    result: Result
    axes: Axes
    width: int
    latency_ms: float


class _PictureApi:
    """The server's own routes, for the browser's camera. The model is loaded by the first request, if one comes."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._loading = settings, asyncio.Lock()
        self._service: Service | None = None
        self._routes = APIRouter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._loading:
            if self._service is None:
                await asyncio.to_thread(self._load)
        await self._routes(scope, receive, send)

    def _load(self) -> None:
        service = Service(self._settings)
        service.warm_up()
        self._routes = rest_routes(service)
        self._routes.add_websocket_route("/v1/track", partial(track, service))
        self._service = service

    def close(self) -> None:
        if self._service:
            self._service.scheduler.close()
            self._service.slow_lane.close()


class View:
    """Each browser gets the newest result whenever it asks for one, so a slow one holds nothing up."""

    def __init__(self, port: int, topology: Topology) -> None:
        self._newest: tuple[_Shown, Frame] | None = None
        self._loop, self._changed = asyncio.new_event_loop(), asyncio.Event()
        settings = Settings(http_port=port, model=["color"], processes=1, workers=1, drain_timeout=1)
        app, self._api = viewer_app(settings), _PictureApi(settings)
        app.router.routes[:0] = [  # ahead of the viewer's files, whose feed.json says that there is no stream
            Route("/viewer/feed.json", lambda _: Response(to_json(topology), media_type="application/json")),
            WebSocketRoute("/view", self._feed),
            Route("/v1/{rest}", self._api),
            WebSocketRoute("/v1/track", self._api),
        ]
        self._http = HttpServer(app, settings)
        self.url = f"{self._http.url}/"
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._http.serve_until_told()], daemon=True
        )
        self._thread.start()

    def show(self, frame: Frame, result: Result, axes: Axes, latency_s: float) -> None:
        self._newest = _Shown(result, axes, frame.pixels.shape[1], latency_s * 1000), frame
        self._loop.call_soon_threadsafe(self._changed.set)

    def close(self) -> None:
        self._http.should_exit = True
        self._thread.join()
        self._api.close()
        self._loop.close()

    async def _feed(self, socket: WebSocket) -> None:
        await socket.accept()
        sent = None
        with suppress(WebSocketDisconnect):
            while (await socket.receive())["type"] != "websocket.disconnect":
                while (self._newest is None or self._newest is sent) and not self._http.should_exit:
                    self._changed.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._changed.wait(), 0.2)
                if self._newest is None or self._http.should_exit:
                    return
                shown, frame = sent = self._newest
                await socket.send_bytes(to_packed(shown, preview_jpeg(frame, None)))
