"""Large frames and tables of rays stay within the server's budget, and leave it when they are answered."""

import base64
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import numpy as np
import pytest
from websockets import ConnectionClosed
from websockets.sync.client import connect

from handvox.frames.array_files import encode_npy
from handvox.frames.picture import decode_picture
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire.request import EncodedFrame
from support import INTRINSICS, Server, encoded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
LARGE = {"fx": 3000, "fy": 3000, "cx": 2048, "cy": 2048}
WIDE = "fx=1400&fy=1400&cx=960&cy=540&width=1920&height=1080&dtype=float32"


@pytest.fixture
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("memory"), "--model", "depth", "--api-key", "key", "--workers", 2) as running:
        yield running


def peak_mb(server):
    return int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def opened(server, query):
    return connect(
        f"{server.ws}/v1/track?{query}", additional_headers={"Authorization": "Bearer key"}, proxy=None, open_timeout=60
    )


@pytest.mark.parametrize("key", ["key", "wrong"])
@pytest.mark.parametrize("method", ["Estimate", "Track"])
def test_sixteen_of_the_largest_grpc_frames_at_once(server, method, key):
    frame = pb.Frame(data=bytes(2**26), width=4096, height=4096, dtype="float32")
    request = getattr(pb, f"{method}Request")(frame=frame, camera=pb.Camera(**LARGE)).SerializeToString()

    def call(_):
        with grpc.insecure_channel(server.grpc, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            try:
                list(
                    channel.stream_stream(f"/handvox.v1.HandService/{method}")(
                        iter([request]), 120, [("authorization", f"Bearer {key}")]
                    )
                )
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    with ThreadPoolExecutor(16) as pool:
        outcomes = set(pool.map(call, range(16)))
    assert {"OK"} <= outcomes <= {"OK", "RESOURCE_EXHAUSTED"} if key == "key" else outcomes == {"UNAUTHENTICATED"}
    assert peak_mb(server) < 900


def test_idle_streams_hold_none_of_the_budget(server, depth):
    with ExitStack() as sockets:
        for _ in range(34):
            socket = sockets.enter_context(opened(server, WIDE))
            socket.send(bytes(4 * 1920 * 1080))
            assert json.loads(socket.recv(60))["hands"] == []
        query = INTRINSICS | {"width": 640, "height": 480}
        assert server.http.post(
            "/v1/estimate", params=query, content=depth.tobytes(), headers={"Authorization": "Bearer key"}
        ).is_success
    assert peak_mb(server) < 900


def test_tables_of_rays_count_against_the_budget(server):
    rays = ((np.mgrid[:1920, :1080].T - (960, 540)) / 1400).astype("f4")
    settings = json.dumps({"rays": base64.b64encode(encode_npy(rays)).decode()})

    def send(socket):
        with suppress(ConnectionClosed):
            socket.send(settings)
            socket.send(bytes(4 * 1920 * 1080))
        return json.loads(socket.recv(120)).get("error", {"code": "ok"})["code"]

    with ExitStack() as stack, ThreadPoolExecutor(32) as pool:
        outcomes = set(pool.map(send, [stack.enter_context(opened(server, WIDE)) for _ in range(32)]))
    assert outcomes == {"ok", "overloaded"}
    assert peak_mb(server) < 900


def test_large_pictures_beside_depth_are_decoded_one_at_a_time(monkeypatch, depth, camera):
    def decode(*arguments):
        at_once.append(len(at_once) + 1 - len(ended))
        picture = decode_picture(*arguments)
        ended.append(True)
        return picture

    at_once, ended = [], []
    monkeypatch.setattr("handvox.wire.request.decode_picture", decode)
    frame = EncodedFrame(encoded(depth), color=encoded(np.zeros((3600, 4800), "u1"), "JPEG"))
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: frame.decode(camera).color.shape, range(3))) == {(3600, 4800, 3)}
    assert at_once == [1, 1, 1]
