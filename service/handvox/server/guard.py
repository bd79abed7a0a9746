"""Which web pages may call the server, and how a refusal is sent."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from handvox.errors import ForbiddenError, HandvoxError
from handvox.server.logs import request_id

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def refusal(error: HandvoxError) -> JSONResponse:
    body = {"error": {"code": error.code, "message": str(error)}}
    return JSONResponse(body, error.http_status, _EXTRA_HEADERS.get(error.http_status))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Gives each request an id, and refuses pages other than the server's own and the allowed ones.

    A server on loopback knows its own pages by a loopback name: another site can point its name at 127.0.0.1.
    """

    def __init__(self, app: ASGIApp, origins: Collection[str], on_loopback: bool) -> None:
        self._app, self._origins, self._on_loopback = app, origins, on_loopback

    def _allows(self, origin: str | None, host: str | None) -> bool:
        if origin is None or origin in self._origins or "*" in self._origins:
            return True
        try:
            page = urlsplit(origin)
        except ValueError:
            return False
        return page.netloc == host and (not self._on_loopback or is_loopback(page.hostname or ""))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scope["request_id"] = own_id = request_id(headers.get("x-request-id"))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"X-Request-ID": own_id, "X-Content-Type-Options": "nosniff"})
            await send(message)

        app = self._app
        if not self._allows(headers.get("origin"), headers.get("host")):
            error = ForbiddenError(
                "pages from this origin may not call the server; start it with --allow-origin ORIGIN"
            )
            app = refusal(error) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_headers)
