"""gRPC: HandService, health and reflection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from handvox.errors import HandvoxError, TimedOutError, UnavailableError
from handvox.frames.camera import Camera
from handvox.frames.limits import check_bytes
from handvox.hand.topology import topology_of
from handvox.options import Options
from handvox.result import Result
from handvox.server.intake import Intake
from handvox.server.logs import request_id
from handvox.server.service import Service
from handvox.server.stream import Incoming, Stream
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire import proto
from handvox.wire.proto import SERVICE_NAME
from handvox.wire.request import EncodedFrame

_ENVELOPE_BYTES, _SMALL_FRAME_BYTES = 2**16, 2**23

_Context = grpc.aio.ServicerContext[Any, Any]


class _Servicer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._requests, self._streams = Intake(1), Intake(0.3)  # a stream may well be silent for a while

    @asynccontextmanager
    async def _call(self, context: _Context, transport: str) -> AsyncIterator[None]:
        metadata = dict(context.invocation_metadata() or ())
        own_id = request_id(metadata.get("x-request-id"))
        context.set_trailing_metadata((("x-request-id", own_id),))
        try:
            with self._service.telemetry.request(transport, own_id, metadata.get("traceparent")):
                self._service.authorize(metadata.get("authorization"))
                yield
        except HandvoxError as error:
            trailers = ("x-request-id", own_id), (proto.ERROR_CODE_KEY, error.code)
            await context.abort(grpc.StatusCode[error.grpc_status], str(error), trailers)

    async def Estimate(self, _: object, context: _Context) -> pb.EstimateResponse:
        """It is served as a stream of one request, which is only read once the caller is let in."""
        response, service = pb.EstimateResponse(), self._service
        async with self._call(context, "grpc"):
            with service.request_slot():
                frame, camera, options = await self._single_request(context)
                with service.holding(frame.byte_count), service.holding_rays(camera.rays if camera else None):
                    proto.fill(response.result, await service.estimate(partial(frame.decode, camera), options))
        return response

    async def _single_request(self, context: _Context) -> tuple[EncodedFrame, Camera | None, Options]:
        try:
            async with asyncio.timeout(self._service.settings.idle_timeout):
                request = await self._requests.receive(context.read)
        except TimeoutError:
            raise TimedOutError("the request took too long to arrive; send it again") from None
        request = request or pb.EstimateRequest()
        frame, options = proto.read_frame(request.frame), proto.read_options(request.options)
        check_bytes(frame.byte_count, self._service.settings.max_body_bytes)
        frame, options = self._service.routed(frame, options)
        return frame, None if self._service.takes_pictures(options) else proto.read_camera(request.camera), options

    async def Track(self, _: object, context: _Context) -> None:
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
                await Stream(self._service, send).serve(_incoming(self._service, self._streams, context))

    async def GetTopology(self, _: object, context: _Context) -> pb.GetTopologyResponse:
        response = pb.GetTopologyResponse()
        async with self._call(context, "grpc"):
            request = await self._requests.receive(context.read) or pb.GetTopologyRequest()
            estimator = self._service.estimator(request.model or None)
            proto.fill(response.topology, topology_of(estimator.config.layout, request.axes or "opencv"))
            response.takes_pictures = estimator.bundle.takes_pictures
        return response


async def _incoming(service: Service, intake: Intake, context: _Context) -> AsyncIterator[Incoming]:
    """A stream's messages are taken in turn with the others' until it has shown that its frames are small."""
    camera, options, mode, small = None, Options(), None, False
    while request := await (context.read() if small else intake.receive(context.read)):
        mode = mode or (request.recording, request.smooth if request.HasField("smooth") else None)
        if request.HasField("options"):
            options = proto.read_options(request.options)
        if not service.takes_pictures(options) and (camera is None or request.HasField("camera")):
            camera = proto.read_camera(request.camera)
        if request.HasField("frame"):
            frame, request = proto.read_frame(request.frame), None
            small = frame.byte_count <= _SMALL_FRAME_BYTES
            yield Incoming(frame, camera, options, *mode)
            del frame


class GrpcServer:
    def __init__(self, service: Service, address: str) -> None:
        settings = service.settings
        options = {
            "grpc.max_receive_message_length": settings.max_body_bytes + _ENVELOPE_BYTES,
            "grpc.so_reuseport": int(settings.process_count > 1),  # or a second server would quietly share the port
            **proto.LARGE_MESSAGE_OPTIONS,
            "grpc.http2.bdp_probe": 0,  # which would widen the window until whole frames came in unasked
            "grpc.keepalive_time_ms": 30_000,
            "grpc.http2.min_ping_interval_without_data_ms": 4_000,
        }
        self._server, self._health = grpc.aio.server(options=list(options.items())), health.aio.HealthServicer()
        servicer = _Servicer(service)
        handlers: dict[str, Any] = {
            "Estimate": grpc.stream_unary_rpc_method_handler(
                servicer.Estimate, pb.EstimateRequest.FromString, pb.EstimateResponse.SerializeToString
            ),
            "Track": grpc.stream_stream_rpc_method_handler(
                servicer.Track, pb.TrackRequest.FromString, pb.TrackResponse.SerializeToString
            ),
            "GetTopology": grpc.stream_unary_rpc_method_handler(
                servicer.GetTopology, pb.GetTopologyRequest.FromString, pb.GetTopologyResponse.SerializeToString
            ),
        }
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)])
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
