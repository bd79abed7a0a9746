"""gRPC: HandService, health and reflection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from handvox.errors import HandvoxError, UnavailableError
from handvox.frames.limits import check_bytes
from handvox.hand.topology import topology_of
from handvox.options import Options
from handvox.result import Result
from handvox.server.service import Service
from handvox.server.stream import Incoming, Stream
from handvox.server.telemetry import request_id
from handvox.v1 import hand_service_pb2 as pb
from handvox.v1.hand_service_pb2_grpc import add_HandServiceServicer_to_server
from handvox.wire import proto
from handvox.wire.proto import SERVICE_NAME

_ENVELOPE_BYTES = 2**16

_Context = grpc.aio.ServicerContext[Any, Any]


class _Servicer:
    def __init__(self, service: Service) -> None:
        self._service = service

    @asynccontextmanager
    async def _call(self, context: _Context, transport: str) -> AsyncIterator[None]:
        metadata = dict(context.invocation_metadata() or ())
        own_id = request_id(metadata.get("x-request-id"))
        context.set_trailing_metadata((("x-request-id", own_id),))
        try:
            with self._service.telemetry.request(transport, own_id):
                self._service.authorize(metadata.get("authorization"))
                yield
        except HandvoxError as error:
            trailers = ("x-request-id", own_id), (proto.ERROR_CODE_KEY, error.code)
            await context.abort(grpc.StatusCode[error.grpc_status], str(error), trailers)

    async def Estimate(self, request: pb.EstimateRequest, context: _Context) -> pb.EstimateResponse:
        response, frame = pb.EstimateResponse(), proto.read_frame(request.frame)
        async with self._call(context, "grpc"):
            check_bytes(len(frame.data), self._service.settings.max_body_bytes)
            with self._service.request_slot(), self._service.holding(len(frame.data)):
                options = proto.read_options(request.options)
                camera = None if self._service.takes_pictures(options) else proto.read_camera(request.camera)
                proto.fill(response.result, await self._service.estimate(frame, camera, options))
        return response

    async def Track(self, requests: AsyncIterator[pb.TrackRequest], context: _Context) -> None:
        async def send(message: Result | int) -> None:
            response = pb.TrackResponse()
            if isinstance(message, int):
                response.passed_over = message
            else:
                proto.fill(response.result, message)
                response.pause = self._service.scheduler.book_turn(self._service.streams)
            try:
                await context.write(response)
            except grpc.aio.InternalError as error:
                raise asyncio.CancelledError from error  # the caller left while this was being written

        async with self._call(context, "grpc_stream"):
            with self._service.stream_slot():
                await Stream(self._service, send).serve(_incoming(self._service, requests))

    async def GetTopology(self, request: pb.GetTopologyRequest, context: _Context) -> pb.GetTopologyResponse:
        response = pb.GetTopologyResponse()
        async with self._call(context, "grpc"):
            estimator = self._service.estimator(request.model or None)
            proto.fill(response.topology, topology_of(estimator.config.layout, request.axes or "opencv"))
            response.takes_pictures = estimator.bundle.takes_pictures
        return response


async def _incoming(service: Service, requests: AsyncIterator[pb.TrackRequest]) -> AsyncIterator[Incoming]:
    camera, options, mode = None, Options(), None
    async for request in requests:
        mode = mode or (request.recording, request.smooth if request.HasField("smooth") else None)
        if request.HasField("options"):
            options = proto.read_options(request.options)
        if not service.takes_pictures(options) and (camera is None or request.HasField("camera")):
            camera = proto.read_camera(request.camera)
        if request.HasField("frame"):
            yield Incoming(proto.read_frame(request.frame), camera, options, *mode)


class GrpcServer:
    def __init__(self, service: Service, address: str) -> None:
        settings = service.settings
        options = {
            "grpc.max_receive_message_length": settings.max_body_bytes + _ENVELOPE_BYTES,
            "grpc.so_reuseport": int(settings.process_count > 1),  # or a second server would quietly share the port
            **proto.LARGE_MESSAGE_OPTIONS,
            "grpc.keepalive_time_ms": 30_000,
            "grpc.http2.min_ping_interval_without_data_ms": 4_000,
        }
        self._server, self._health = grpc.aio.server(options=list(options.items())), health.aio.HealthServicer()
        add_HandServiceServicer_to_server(_Servicer(service), self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection((SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME), self._server)
        try:
            if settings.tls_key and settings.tls_cert:
                credentials = grpc.ssl_server_credentials(
                    [(settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())]
                )
                self.port = self._server.add_secure_port(address, credentials)
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise UnavailableError(f"cannot listen on {address}; choose another --grpc-port") from None

    async def start(self) -> None:
        await self.set_ready(False)
        await self._server.start()

    async def set_ready(self, ready: bool) -> None:
        states = health_pb2.HealthCheckResponse
        for name in ("", SERVICE_NAME):
            await self._health.set(name, states.SERVING if ready else states.NOT_SERVING)

    async def stop(self, grace_s: float) -> None:
        await self.set_ready(False)
        await self._server.stop(grace_s)
