"""`handvox serve`: start, warm up, serve, and drain."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial

from handvox.server.grpc_api import GrpcServer
from handvox.server.guard import is_loopback
from handvox.server.http import HttpServer, viewer_app
from handvox.server.logs import log, log_as_json, native_output_logged
from handvox.server.processes import Followers, host_and_port, leaders_settings, tell_leader_ready, with_unused_ports
from handvox.server.rest import probe_routes, rest_routes
from handvox.server.service import Service
from handvox.server.settings import Settings
from handvox.server.websocket import track
from handvox.system.memory import keep_freed_frames


def serve(settings: Settings) -> None:
    _run(_lead, with_unused_ports(settings) if settings.process_count > 1 else settings)


def follow() -> None:
    """Any process but the first."""
    _run(_follow, leaders_settings())


def _run(work: Callable[[Settings], Coroutine[None, None, None]], settings: Settings) -> None:
    log_as_json()
    keep_freed_frames()
    try:
        from uvloop import run
    except ImportError:  # it has no Windows build
        from asyncio import run
    with native_output_logged() if settings.tls_cert else nullcontext():
        run(work(settings))


def _leave_on_signals(service: Service) -> Callable[..., None]:
    """Returns a function by which any thread can do the same."""
    loop = asyncio.get_running_loop()

    def leave(*_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(service.leaving.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, leave)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, leave)
    return leave


async def _lead(settings: Settings) -> None:
    service = Service(settings)
    followers = Followers(settings, _leave_on_signals(service))
    try:
        async with _listening(service) as (grpc, addresses):
            log.info("warming up", extra={"fields": addresses})
            if not is_loopback(settings.host) and not settings.api_key:
                log.warning(
                    "anyone who can reach this address can use the server; set HANDVOX_API_KEY to require a key"
                )
            await asyncio.to_thread(service.warm_up)
            await _turn_ready(grpc)
            await followers.start()  # only now, so that the kernels are compiled once
            log.info("ready", extra={"fields": addresses | {"processes": settings.process_count}})
            await service.leaving.wait()
            followers.dismiss()
            await _turn_unready(grpc, settings)
            log.info("draining")
    finally:
        await followers.join()


async def _follow(settings: Settings) -> None:
    """It listens only once it is warm, since the server may already be ready."""
    service = Service(settings)
    leave = _leave_on_signals(service)
    service.warm_up()
    async with _listening(service) as (grpc, _):
        await _turn_ready(grpc)
        tell_leader_ready(leave)
        await service.leaving.wait()
        await _turn_unready(grpc, settings)


async def _turn_ready(grpc: GrpcServer) -> None:
    gc.freeze()  # or each full collection would walk every imported module, and stall the streams
    await grpc.set_ready(True)


async def _turn_unready(grpc: GrpcServer, settings: Settings) -> None:
    await grpc.set_ready(False)
    await asyncio.sleep(settings.drain_delay)


@asynccontextmanager
async def _listening(service: Service) -> AsyncIterator[tuple[GrpcServer, dict[str, object]]]:
    """Both ports, and their addresses. Leaving drains them."""
    settings = service.settings
    app = viewer_app(settings)
    app.include_router(rest_routes(service))
    app.include_router(probe_routes(service))
    app.router.add_websocket_route("/v1/track", partial(track, service))
    http, grpc = HttpServer(app, settings), GrpcServer(service, host_and_port(settings.host, settings.grpc_port))
    await grpc.start()
    serving = asyncio.ensure_future(http.serve_until_told())
    try:
        yield grpc, {"http": http.url, "grpc": host_and_port(settings.host, grpc.port)}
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
        service.slow_lane.close()
