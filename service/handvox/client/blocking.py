"""The gRPC client."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import grpc

from handvox.client.feed import Feed, frame_for
from handvox.client.results import Results, to_error
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.hand.topology import Topology
from handvox.numerics.arrays import Array
from handvox.options import Axes, Options, check_api_key
from handvox.result import Result
from handvox.v1 import hand_service_pb2 as pb
from handvox.v1.hand_service_pb2_grpc import HandServiceStub
from handvox.wire import proto

_METHODS = f"/{proto.SERVICE_NAME}"
_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": 32 * 2**20,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.keepalive_time_ms": 5_000,
    "grpc.keepalive_timeout_ms": 5_000,
    **proto.LARGE_MESSAGE_OPTIONS,
    "grpc.enable_retries": 0,  # which would keep a copy of each frame
    "grpc.use_local_subchannel_pool": 1,
}


class Client:
    """Calls `handvox serve`, and returns what `HandEstimator` and `HandTracker` return.

    `api_key` defaults to HANDVOX_API_KEY. `tls` is True for the system's roots, or a PEM file of your own.
    `timeout` bounds a single call, and how long a stream keeps reconnecting. `compress` sends fewer bytes,
    without loss, and costs both ends time.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        api_key: str | None = None,
        tls: bool | str | Path = False,
        timeout: float = 10.0,
        compress: bool = False,
    ) -> None:
        if key := api_key or os.environ.get("HANDVOX_API_KEY"):
            check_api_key(key)
        options = list(_CHANNEL_OPTIONS.items())
        if tls:
            roots = None if tls is True else Path(tls).read_bytes()
            self._connect = partial(grpc.secure_channel, address, grpc.ssl_channel_credentials(roots), options)
        else:
            self._connect = partial(grpc.insecure_channel, address, options)
        self._channel = self._connect()
        self._metadata = (("authorization", f"Bearer {key}"),) if key else ()
        self._address, self._timeout, self._compress = address, timeout, compress
        self._stub = HandServiceStub(self._channel)
        self._estimate: Any = self._channel.unary_unary(f"{_METHODS}/Estimate", None, pb.EstimateResponse.FromString)
        self._streams: WeakKeyDictionary[Results, grpc.Channel] = WeakKeyDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for stream, channel in list(self._streams.items()):
            stream.close()
            channel.close()
        self._channel.close()

    def estimate(
        self, depth: Array | Frame, camera: Camera | None = None, *, color: Array | None = None, **options: Any
    ) -> Result:
        """Like `HandEstimator.estimate`, and it also takes `model`."""
        frame, request = frame_for(options.get("model"), depth, color), pb.EstimateRequest()
        proto.fill(request.options, Options.of(**options))
        if camera := camera or frame.camera:
            proto.fill(request.camera, camera)
        response = self._call(self._estimate, proto.with_frame(request, frame, self._compress))
        return replace(proto.read(Result, response.result), source=frame.source)

    def topology(self, axes: Axes = "opencv", model: str | None = None) -> Topology:
        request = pb.GetTopologyRequest(axes=axes, model=model)
        return proto.read(Topology, self._call(self._stub.GetTopology, request).topology)

    def takes_pictures(self, model: str | None = None) -> bool:
        """Whether this model of the server's, or its first, reads colour pictures and not depth."""
        return bool(self._call(self._stub.GetTopology, pb.GetTopologyRequest(model=model)).takes_pictures)

    def track(
        self,
        frames: Iterable[Array | Frame],
        camera: Camera | None = None,
        *,
        live: bool = False,
        smooth: bool | None = None,
        **options: Any,
    ) -> Results:
        """Results in order: one for every frame, or, if `live`, smoothed and for the newest frames only.

        A `Frame` brings its colour along. A broken connection is made again. Hands then get new ids.
        """
        opening = pb.TrackRequest(recording=not live, smooth=smooth)
        proto.fill(opening.options, Options.of(**options))
        feed = Feed(map(partial(frame_for, options.get("model")), frames), camera, live, self._compress)
        channel = self._connect()  # its own, since servers and Kubernetes share out connections, not calls
        start: Any = channel.stream_stream(f"{_METHODS}/Track", None, pb.TrackResponse.FromString)
        stream = Results(partial(start, metadata=self._metadata), feed, opening, self._address, self._timeout)
        self._streams[stream] = channel
        return stream

    def _call(self, method: Any, request: Any) -> Any:
        try:
            return method(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as failure:
            raise to_error(failure, self._address) from None
