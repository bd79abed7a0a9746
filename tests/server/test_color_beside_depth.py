"""Colour beside depth on every transport, to a server with the default models."""

import asyncio
import json
import shutil
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
import pytest
from websockets.sync.client import connect

from handvox import AsyncClient, Frame, HandTracker
from handvox.errors import BadFrameError, TooLargeError
from handvox.server.service import Service
from handvox.server.settings import Settings
from handvox.wire.json import to_json
from handvox_models.synthesis.photos import picture_beside
from support import CAMERA, INTRINSICS, Server, encoded, render, staged, until

MOST_MIB = 2


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("defaults"), "--max-body-mib", MOST_MIB, env={"HANDVOX_MODEL": ""}) as running:
        yield running


@pytest.fixture(scope="module")
def frame():
    """Its picture has a camera of its own."""
    scene = staged()
    view = picture_beside(np.random.default_rng(1), scene)
    return Frame(
        np.rint(render(scene) * 1000).astype("u2"), camera=replace(CAMERA, color=view.camera), color=view.pixels
    )


@pytest.fixture(scope="module")
def lens(frame):
    return INTRINSICS | {"color": to_json(frame.camera.color).decode()}


def plain(result):
    return json.loads(to_json(result))


def post(server, query, **files):
    return server.http.post("/v1/estimate", params=query, files=files)


def test_single_requests_with_colour_get_the_librarys_answer(server, client, rgbd, frame, lens):
    async def later():
        async with AsyncClient(server.grpc, compress=True) as own:
            return await own.estimate(frame.depth, frame.camera, color=frame.color)

    expected = plain(rgbd.estimate(frame))
    assert expected["hands"] not in ([], plain(rgbd.estimate(frame.depth, frame.camera))["hands"])
    assert plain(client.estimate(frame)) == plain(asyncio.run(later())) == expected
    for color in encoded(frame.color), frame.color.tobytes():
        assert post(server, lens, frame=encoded(frame.depth), color=color).json() == expected
    files = {"frame": encoded(frame.depth), "color": encoded(frame.color), "camera": to_json(frame.camera)}
    assert post(server, {}, **files).json() == expected


def test_streams_take_colour_from_whichever_frame_first_has_it(server, client, rgbd, frame, lens):
    frames, tracker = [replace(frame, color=None), frame, replace(frame, color=None), frame], HandTracker(rgbd)
    expected = [plain(tracker.track(each))["hands"] for each in frames]
    over_grpc, over_websocket = [plain(result) for result in client.track(frames)], []
    with connect(f"{server.ws}/v1/track?{urlencode(lens)}&recording=true&with_color=true", proxy=None) as socket:
        for each in frames:
            socket.send(encoded(each.depth))
            socket.send(b"" if each.color is None else encoded(each.color))
            over_websocket.append(json.loads(socket.recv(60)))
    for results in over_grpc, over_websocket:
        assert [result["hands"] for result in results] == expected
        assert [result["model"] for result in results] == ["depth", "rgbd", "rgbd", "rgbd"]


def test_a_named_model_reads_only_its_own_half(server, client, estimator, color, frame, lens):
    files = {"frame": encoded(frame.depth), "color": encoded(frame.color)}
    for own, other_half in (estimator, "color"), (color, "frame"):
        name, expected = own.bundle.name, plain(own.estimate(frame))
        assert plain(client.estimate(frame, model=name)) == expected
        assert post(server, lens | {"model": name}, **files | {other_half: b"not read"}).json() == expected
    assert client.estimate(frame.depth, CAMERA).model == "depth"


def test_aligned_raw_colour_has_the_depths_size_unless_told(server, frame):
    for color, size, status in (
        (bytes(640 * 480 * 3), {}, 200),
        (bytes(320 * 240 * 3), {"color_width": 320, "color_height": 240}, 200),
        (bytes(320 * 240 * 3), {"color_width": 320}, 400),
        (bytes(320 * 240 * 3), {}, 400),
        (bytes(240 * 320 * 3), {"color_width": 240, "color_height": 320}, 400),
    ):
        assert post(server, INTRINSICS | size, frame=encoded(frame.depth), color=color).status_code == status


def test_a_bad_picture_is_refused_and_both_halves_count_against_the_limit(server, client, frame, lens):
    refusal = post(server, lens, frame=encoded(frame.depth), color=encoded(frame.color)[:999]).json()["error"]
    assert (refusal["code"], "color" in refusal["message"]) == ("bad_frame", True)
    with pytest.raises(BadFrameError, match="not aligned"):
        client.estimate(frame.depth, CAMERA, color=frame.color)
    large = np.zeros((624, 832, 3), "u1")
    assert large.nbytes < MOST_MIB * 2**20 < large.nbytes + frame.depth.nbytes
    with pytest.raises(TooLargeError):
        client.estimate(frame.depth, CAMERA, color=large)
    query = urlencode(INTRINSICS | {"width": 640, "height": 480, "with_color": True, "recording": True})
    with connect(f"{server.ws}/v1/track?{query}", proxy=None) as socket:
        for message in frame.depth.tobytes(), large.tobytes(), frame.depth.tobytes(), b"":
            socket.send(message)
        assert json.loads(socket.recv(60))["error"]["code"] == "too_large"
        assert json.loads(socket.recv(60))["hands"]


def test_depth_that_waits_for_its_picture_counts_against_the_budget_until_its_stream_ends(server):
    def status():
        return server.http.post("/v1/estimate", params=INTRINSICS, content=b"x").status_code

    with ExitStack() as sockets:
        for _ in range(64 // MOST_MIB):
            socket = sockets.enter_context(connect(f"{server.ws}/v1/track?with_color=true", proxy=None))
            socket.send(bytes(MOST_MIB * 2**20))
            assert socket.ping().wait(60)
        until(lambda: status() == 503, 30)
    until(lambda: status() == 400, 30)


def test_the_pair_shares_its_weights_and_answers_only_for_its_own_depth_model(estimator, color, tmp_path):
    shutil.copytree(estimator.bundle.folder, tmp_path / "tuned")
    shipped, tuned = (Service(Settings(model=model, workers=1)) for model in (None, [tmp_path / "tuned", "rgbd"]))
    for service in shipped, tuned:
        service.scheduler.close()
        service.slow_lane.close()
    assert shipped.estimator(None, with_color=True).backend.parts == (estimator.backend, color.backend)
    assert tuned.estimator(None, with_color=True).bundle.name == "tuned"
