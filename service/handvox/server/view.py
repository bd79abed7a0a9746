"""`handvox stream --view`: one stream's results, shown to browsers on this machine only."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass

from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from handvox.drawing.overlays import preview_jpeg
from handvox.frames.frame import Frame
from handvox.hand.topology import Topology
from handvox.options import Axes
from handvox.result import Result
from handvox.server.http import HttpServer, viewer_app
from handvox.server.settings import Settings
from handvox.wire.json import to_json, to_packed


@dataclass(frozen=True)
class _Shown:
    result: Result
    axes: Axes
    width: int
    latency_ms: float


class View:
    """Each browser gets the newest result whenever it asks for one, so a slow one holds nothing up."""

    def __init__(self, port: int, topology: Topology) -> None:
        self._newest: tuple[_Shown, Frame] | None = None
        self._loop, self._changed = asyncio.new_event_loop(), asyncio.Event()
        settings = Settings(http_port=port, processes=1, drain_timeout=1)
        app = viewer_app(settings)
        app.add_route("/v1/topology", lambda _: Response(to_json(topology), media_type="application/json"))
        app.router.add_websocket_route("/view", self._feed)
        self._http = HttpServer(app, settings)
        self.url = f"{self._http.url}/#view"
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
