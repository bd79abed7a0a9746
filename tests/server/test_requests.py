import asyncio
import base64
import json
import struct
from dataclasses import fields
from importlib.metadata import version

import grpc
import numpy as np
import pytest

from handvox import AsyncClient, Camera, Client, Frame, Hand, Result, errors, topology
from handvox.demo import FRAME
from handvox.frames.array_files import encode_npy
from handvox.frames.camera import ColorCamera
from handvox.hand.topology import RestHand, Topology
from handvox.options import Options
from handvox.result import Gestures, JointAngles, Occupancy, OpenXRHand, Refusal
from handvox.v1 import hand_service_pb2 as pb
from handvox.v1.hand_service_pb2_grpc import HandServiceStub
from handvox.wire.json import to_json
from handvox.wire.request import EncodedFrame
from support import INTRINSICS, encoded, handvox, lines, mean_mm

EVERYTHING = {"mesh": True, "openxr": True, "gestures": True, "occupancy": True, "angles": True}
PNG = FRAME.read_bytes()


def estimate(server, content=PNG, headers=None, **query):
    return server.http.post("/v1/estimate", params=INTRINSICS | query, content=content, headers=headers)


def test_the_library_the_cli_rest_and_grpc_give_the_same_answer(server, client, estimator, depth, camera):
    expected = json.loads(to_json(estimator.estimate(depth, camera, axes="unity", **EVERYTHING)))
    assert len(expected["hands"][0]["vertices"]) == 1615
    assert estimate(server, axes="unity", **EVERYTHING).json() == expected
    assert json.loads(to_json(client.estimate(depth, camera, axes="unity", **EVERYTHING))) == expected
    printed = handvox("estimate", FRAME, "--axes", "unity", *(f"--{name}" for name in EVERYTHING)).stdout
    assert lines(printed) == [{"source": "frame.png", **expected}]


@pytest.mark.parametrize(
    "kind",
    [
        *(Camera, ColorCamera, Options),
        *(Result, Hand, OpenXRHand, Gestures, JointAngles, Occupancy, Refusal),
        *(Topology, RestHand),
    ],
)
def test_proto_and_json_have_the_same_fields(kind):
    assert set(getattr(pb, kind.__name__).DESCRIPTOR.fields_by_name) == {field.name for field in fields(kind)}


def test_a_frame_message_has_the_fields_that_the_server_reads():
    assert set(pb.Frame.DESCRIPTOR.fields_by_name) == {field.name for field in fields(EncodedFrame)}


def test_raw_pixels_and_forms_over_rest(server, estimator, depth):
    rays = np.stack(np.meshgrid((np.arange(640) - 319.5) / 476, (np.arange(480) - 239.5) / 476), -1)
    answers = [
        estimate(server, depth.tobytes(), width=640, height=480),
        estimate(server, (depth / 1000).astype("<f4").tobytes(), width=640, height=480, dtype="float32"),
        server.http.post("/v1/estimate", files={"frame": PNG, "camera": b"476 0 319.5\n0 476 239.5\n0 0 1"}),
        server.http.post("/v1/estimate", files={"frame": PNG, "rays": encode_npy(rays)}),
    ]
    camera = Camera(476, 476, 319.5, 239.5)
    given = [(depth, camera), ((depth / 1000).astype("f4"), camera), (depth, camera), (depth, Camera(rays=rays))]
    for answer, request in zip(answers, given, strict=True):
        assert mean_mm(answer.json()["hands"][0]["joints"], estimator.estimate(*request).hands[0].joints) < 0.02


def test_packed_floats_and_base64_occupancy(server, hand):
    data = estimate(server, headers={"Accept": "application/octet-stream"}, mesh=True).content
    (length,) = struct.unpack_from("<I", data)
    place = json.loads(data[4 : 4 + length])["hands"][0]["vertices"]
    assert data[4 + length + place["offset"] :][: place["length"]] == hand.vertices.tobytes()
    values = estimate(server, occupancy=True).json()["hands"][0]["occupancy"]["values"]
    assert base64.b64decode(values) == hand.occupancy.values.tobytes()


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    "convert", [np.copy, lambda d: d.astype(">u2"), lambda d: d.astype("i4"), lambda d: (d / 1000).astype("f4")]
)
def test_the_client_sends_any_array_without_loss(server, estimator, depth, convert, compress):
    camera = Camera(**INTRINSICS, distortion=(0.02, 0, 0, 0), mirrored=True, max_depth=1.2)
    frame = Frame(convert(depth), 1.5, np.eye(4) + np.eye(4, k=3), source="a")
    with Client(server.grpc, compress=compress) as client:
        assert to_json(client.estimate(frame, camera)) == to_json(estimator.estimate(frame, camera))


def test_a_frame_over_grpcs_default_limit(client, depth):
    large = np.kron(depth, np.ones((3, 3), "u2"))
    assert len(client.estimate(large, Camera(1428, 1428, 959.5, 719.5)).hands) == 1


def test_the_asyncio_client(server, depth, camera, hand):
    async def frames():
        for _ in range(3):
            yield depth

    async def main():
        async with AsyncClient(server.grpc) as client:
            singles = await asyncio.gather(*(client.estimate(depth, camera) for _ in range(4)))
            return singles, [result async for result in client.track(frames(), camera)], await client.topology()

    singles, tracked, whole = asyncio.run(main())
    assert all(np.array_equal(result.hands[0].joints, hand.joints) for result in singles)
    assert [(result.frame, len(result.hands)) for result in tracked] == [(0, 1), (1, 1), (2, 1)]
    np.testing.assert_array_equal(whole.faces, topology().faces)


def test_topology_is_the_same_everywhere(server, client):
    expected = json.loads(to_json(topology("unity")))
    assert server.http.get("/v1/topology?axes=unity").json() == expected
    assert json.loads(to_json(client.topology("unity"))) == expected
    assert json.loads(handvox("topology", "--axes", "unity").stdout) == expected
    assert server.http.get("/v1/topology.glb?side=left").content.startswith(b"glTF")


def test_models_have_a_version_and_a_hash_of_their_own(server):
    models = server.http.get("/v1/models").json()["models"]
    assert len({bytes.fromhex(model.pop("sha256")) for model in models}) == len(models)
    alike = {"backend": "cpu", "device": "cpu", "precision": "int8", "version": version("handvox")}
    assert models[:2] == [{"name": name, "input": name, **alike} for name in ("depth", "color")]


@pytest.mark.parametrize(
    ("data", "lens", "options", "error"),
    [
        (PNG[:5000], INTRINSICS, {}, errors.BadFrameError),
        (encoded(np.zeros((480, 640), "u1")), INTRINSICS, {}, errors.BadFrameError),
        (b"P5 5000 5000 65535 ", INTRINSICS, {}, errors.TooLargeError),
        (PNG, {}, {}, errors.BadCameraError),
        (PNG, INTRINSICS | {"cx": 960}, {}, errors.BadCameraError),
        (PNG, INTRINSICS, {"side": "up"}, errors.BadOptionError),
        (PNG, INTRINSICS, {"model": "/etc"}, errors.BadOptionError),
    ],
    ids=range(7),
)
def test_rest_and_grpc_refuse_by_one_table(server, data, lens, options, error):
    answer = server.http.post("/v1/estimate", params=lens | options, content=data)
    assert (answer.status_code, answer.json()["error"]["code"]) == (error.http_status, error.code)
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as refused:
        HandServiceStub(channel).Estimate(pb.EstimateRequest(frame={"data": data}, camera=lens, options=options))
    assert refused.value.code().name == error.grpc_status


@pytest.mark.parametrize(
    "query", [{"meshes": "true"}, {"mesh": "perhaps"}, {"box": "1,2,3"}, {"side": ["left", "right"]}]
)
def test_unknown_parameters_are_refused(server, query):
    answer = estimate(server, **query)
    assert answer.status_code == 400
    assert next(iter(query)) in answer.json()["error"]["message"]


def test_the_client_raises_the_librarys_errors(client, depth):
    with pytest.raises(errors.BadCameraError, match="far from the middle"):
        client.estimate(depth, Camera(476, 476, 960, 540))
    assert client.estimate(0 * depth, Camera(**INTRINSICS)).reason == "the frame has no readings"
