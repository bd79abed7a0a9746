import base64
import itertools
import json
import queue
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import grpc
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from handvox import Camera, Client, HandTracker, read_frames
from handvox.demo import CLIP, FRAME
from handvox.errors import UnavailableError
from handvox.frames.array_files import encode_npy
from handvox.v1 import hand_service_pb2 as pb
from handvox.v1.hand_service_pb2_grpc import HandServiceStub
from support import INTRINSICS, Server, handvox, lines, mean_mm, until

PNG = FRAME.read_bytes()


def socket_to(server, **query):
    return connect(f"{server.ws}/v1/track?{urlencode(query)}", proxy=None, max_size=None, close_timeout=1)


def test_a_recording_gets_the_same_answers_from_every_interface(server, client, estimator):
    tracker = HandTracker(estimator)
    expected = [tracker.track(frame) for frame in read_frames(CLIP)]
    joints = np.array([result.hands[0].joints for result in expected])
    over_grpc = list(client.track(read_frames(CLIP)))
    assert [(r.frame, r.timestamp, r.source, r.skipped) for r in over_grpc] == [
        (r.frame, r.timestamp, r.source, 0) for r in expected
    ]
    np.testing.assert_array_equal([result.hands[0].joints for result in over_grpc], joints)

    with socket_to(server, **json.loads((CLIP / "camera.json").read_text()), recording=True) as socket:
        for result in expected:
            socket.send(json.dumps({"timestamp": result.timestamp}))
            socket.send((CLIP / result.source).read_bytes())
        over_websocket = [json.loads(socket.recv(60)) for _ in expected]
    commands = (["estimate", CLIP, "--track"], ["stream", CLIP, "--server", server.grpc])
    for rows in (over_websocket, *(lines(handvox(*command).stdout) for command in commands)):
        np.testing.assert_array_equal(np.float32([row["hands"][0]["joints"] for row in rows]), joints)
        assert [(row["frame"], row["hands"][0]["id"]) for row in rows] == [(index, 0) for index in range(len(joints))]


def test_a_live_stream_skips_to_its_newest_frame_and_counts_the_skips(server, client, depth, camera):
    before = server.metric("handvox_skipped_frames_total")
    requests = [
        pb.TrackRequest(camera=INTRINSICS, options={"mesh": True}),
        *[pb.TrackRequest(frame={"data": PNG})] * 80,
    ]
    with grpc.insecure_channel(server.grpc) as channel:
        served = [r.result for r in HandServiceStub(channel).Track(iter(requests)) if r.HasField("result")]
    for results in (served, list(client.track(itertools.repeat(depth, 80), camera, live=True))):
        assert results[-1].frame == 79
        assert len(results) + sum(result.skipped for result in results) == 80 > len(results)
    assert server.metric("handvox_skipped_frames_total") - before >= 80 - len(served)


def test_streams_never_see_each_others_hands(client, depth, camera):
    def sides(index):
        frame = (depth, depth[:, ::-1], 0 * depth)[index % 3]
        return {tuple((hand.side, hand.id) for hand in result.hands) for result in client.track([frame] * 15, camera)}

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(sides, range(6))) == [{(("right", 0),)}, {(("left", 0),)}, {()}] * 2


def test_a_corrupt_frame_is_refused_alone(server):
    with socket_to(server, **INTRINSICS, recording=True) as socket:
        for data in (PNG, PNG[:999], PNG):
            socket.send(data)
        rows = [json.loads(socket.recv(60)) for _ in range(3)]
    assert [(row["frame"], len(row["hands"]), "error" in row) for row in rows] == [
        (0, 1, False),
        (1, 0, True),
        (2, 1, False),
    ]
    assert rows[1]["error"]["code"] == "bad_frame"


def test_websocket_settings_rays_poses_and_packed_answers(server, estimator, depth):
    rays = np.stack(np.meshgrid((np.arange(640) - 319.5) / 476, (np.arange(480) - 239.5) / 476), -1).astype("f4")
    with socket_to(server, width=640, height=480, packed=True) as socket:
        socket.send(json.dumps({"rays": base64.b64encode(encode_npy(rays)).decode(), "mesh": True}))
        socket.send(
            json.dumps({"frame": 41, "timestamp": 2.5, "camera_to_world": (np.eye(4) + np.eye(4, k=3)).tolist()})
        )
        socket.send(depth.tobytes())
        data = socket.recv(60)
    (length,) = struct.unpack_from("<I", data)
    result = json.loads(data[4 : 4 + length])
    assert (result["frame"], result["timestamp"], result["space"]) == (41, 2.5, "world")
    (hand,) = estimator.estimate(depth, Camera(rays=rays), mesh=True).hands
    assert mean_mm(np.frombuffer(data, "<f4", offset=4 + length).reshape(-1, 3), hand.vertices + (1, 0, 0)) < 0.02


@pytest.mark.parametrize(
    ("message", "code"), [("hello", "bad_option"), ('{"box": 3}', "bad_option"), (PNG, "bad_camera")], ids=range(3)
)
def test_a_websocket_is_told_why_it_is_closed(server, message, code):
    with socket_to(server) as socket:
        socket.send(message)
        assert json.loads(socket.recv(60))["error"]["code"] == code
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(60)


def test_what_a_source_raises_reaches_the_caller_after_its_results(client, depth, camera):
    def frames():
        yield depth
        raise OSError("unplugged")

    results = client.track(frames(), camera)
    assert next(results).frame == 0
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_peers_that_vanish_idle_or_never_read_harm_nobody_and_are_freed(tmp_path, depth, camera):
    with Server(tmp_path, "--idle-timeout", 2) as server, grpc.insecure_channel(server.grpc) as channel:
        stub, silent = HandServiceStub(channel), queue.Queue()
        heavy = pb.TrackRequest(frame={"data": PNG}, camera=INTRINSICS, options={"occupancy": True}, recording=True)
        never_reads, idles = stub.Track(itertools.repeat(heavy, 2000)), stub.Track(iter(silent.get, None))
        for _ in range(5):
            cancelled = stub.Track(itertools.repeat(heavy, 50))
            next(cancelled)
            cancelled.cancel()
            with socket_to(server, **INTRINSICS) as socket:
                socket.send(PNG)
                socket.socket.shutdown(2)
        with Client(server.grpc) as client:
            assert [len(result.hands) for result in client.track([depth] * 10, camera)] == [1] * 10
        until(lambda: server.metric("handvox_streams") == 0)
        assert idles.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        silent.put(None)
        never_reads.cancel()
        assert not [line for line in lines(server.log) if line["level"] == "error"]


def test_a_recording_loses_no_frame_when_its_server_is_replaced(tmp_path, depth, camera):
    with Server(tmp_path) as first, Client(first.grpc, timeout=60) as client:
        stream = client.track([depth] * 12, camera)
        results = [next(stream) for _ in range(4)]
        first.process.kill()
        first.process.wait()
        with Server(tmp_path, "--grpc-port", first.grpc.rpartition(":")[2]):
            results += stream
        with Client(first.grpc, timeout=0.3) as impatient, pytest.raises(UnavailableError, match="handvox serve"):
            list(impatient.track([depth], camera))
    assert [result.frame for result in results] == list(range(12))
    assert (results[0].hands[0].id, results[-1].hands[0].id) == (0, 1)


def test_the_client_keeps_at_most_two_live_frames_in_flight(depth, camera):
    received = []

    def never_answers(requests, _):
        received.extend(request for request in requests if request.HasField("frame"))
        return iter(())

    def frames():
        for _ in range(30):
            time.sleep(0.01)
            yield depth
        ended.append(True)

    track = grpc.stream_stream_rpc_method_handler(never_answers, pb.TrackRequest.FromString)
    with ThreadPoolExecutor(1) as pool:
        mock, ended = (
            grpc.server(pool, [grpc.method_handlers_generic_handler("handvox.v1.HandService", {"Track": track})]),
            [],
        )
        port = mock.add_insecure_port("127.0.0.1:0")
        mock.start()
        with Client(f"127.0.0.1:{port}") as client:
            stream = client.track(frames(), camera, live=True)
            until(lambda: ended and len(received) >= 2)
            stream.close()
        mock.stop(1).wait()
    assert len(received) == 2
