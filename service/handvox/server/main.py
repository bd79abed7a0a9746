"""`handvox serve`: start, warm up, serve, and drain."""

import asyncio
import ctypes
import gc
import platform
import signal
from contextlib import suppress
from functools import partial

from handvox.server.grpc_api import GrpcServer
from handvox.server.guard import is_loopback
from handvox.server.http import HttpServer, host_and_port, viewer_app
from handvox.server.rest import rest_routes
from handvox.server.service import Service
from handvox.server.settings import Settings
from handvox.server.telemetry import log, log_as_json
from handvox.server.websocket import track


def _keep_freed_memory() -> None:
    """glibc gives each frame's buffers back to the system, and pays a page fault for every 4 KiB of the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 64 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def serve(settings: Settings) -> None:
    log_as_json()
    _keep_freed_memory()
    try:
        from uvloop import run
    except ImportError:  # it has no Windows build
        from asyncio import run  # type: ignore[assignment]
    run(_serve(settings))


async def _serve(settings: Settings) -> None:
    service, loop = Service(settings), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(service.leaving.set))
    app = viewer_app(settings)
    app.include_router(rest_routes(service))
    app.router.add_websocket_route("/v1/track", partial(track, service))
    http, grpc = HttpServer(app, settings), GrpcServer(service, host_and_port(settings.host, settings.grpc_port))
    addresses = {"http": http.url, "grpc": host_and_port(settings.host, grpc.port)}

    await grpc.start()
    serving = asyncio.ensure_future(http.serve_until_told())
    try:
        log.info("warming up", extra={"fields": addresses})
        if not is_loopback(settings.host) and not settings.api_key:
            log.warning("anyone who can reach this address can use the server; set HANDVOX_API_KEY to require a key")
        await asyncio.to_thread(service.warm_up)
        gc.freeze()  # or each full collection would walk every imported module, and stall the streams
        gc.enable()
        await grpc.set_ready(True)
        log.info("ready", extra={"fields": addresses})
        await service.leaving.wait()
        await grpc.set_ready(False)
        await asyncio.sleep(settings.drain_delay)
        log.info("draining")
    finally:
        service.draining.set()
        stopping = asyncio.ensure_future(grpc.stop(settings.drain_timeout))
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.drain_timeout):
                while service.requests or service.streams:
                    await asyncio.sleep(0.01)
        http.should_exit = True
        await asyncio.gather(serving, stopping)
        service.scheduler.close()
