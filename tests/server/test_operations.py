import datetime
import ipaddress
import json
import signal
import socket
import ssl
import subprocess
import sys
import time
import uuid
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import grpc
import httpx
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1 import health_pb2, health_pb2_grpc
from playwright.sync_api import sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from handvox import Client
from handvox.demo import FOLDER, FRAME
from handvox.errors import OverloadedError, TooLargeError, UnauthorizedError, UnavailableError
from handvox.frames.camera import ColorCamera
from handvox.v1 import hand_service_pb2 as pb
from handvox.v1.hand_service_pb2_grpc import HandServiceStub
from handvox_models.synthesis.photos import staged_photo
from support import INTRINSICS, Server, handvox, lines, tool, until

PNG, QUERY = FRAME.read_bytes(), urlencode(INTRINSICS)
KEY, NEXT_KEY = "a secret/key", "its successor"


def half_sent_request(server):
    host, _, port = server.url.removeprefix("http://").partition(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    headers = f"Host: x\r\nExpect: 100-continue\r\nContent-Length: {len(PNG)}"
    connection.sendall(f"POST /v1/estimate?{QUERY} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    assert connection.recv(99).startswith(b"HTTP/1.1 100")  # the server is now reading this body
    connection.sendall(PNG[:99])
    return connection


def started(folder, on_hangup):
    """A server inherits whether SIGHUP is ignored."""
    usual = signal.signal(signal.SIGHUP, on_hangup)
    try:
        return Server(folder, "--model", "depth")
    finally:
        signal.signal(signal.SIGHUP, usual)


def health(server):
    with grpc.insecure_channel(server.grpc) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service="handvox.v1.HandService")
        )
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


def self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


def test_a_key_and_tls_guard_every_transport(tmp_path, depth, camera):
    cert, key = self_signed(tmp_path)
    trust, bearer = ssl.create_default_context(cafile=cert), {"Authorization": f"Bearer {KEY}"}
    with Server(
        tmp_path, "--tls-cert", cert, "--tls-key", key, env={"HANDVOX_API_KEY": f"{KEY}\n{NEXT_KEY}\n"}
    ) as server:
        with httpx.Client(base_url=server.url, verify=trust, trust_env=False) as http:
            for path in ("/v1/topology", "/v1/topology.glb", "/v1/models", "/metrics"):
                assert [http.get(path, headers=headers).status_code for headers in ({}, bearer)] == [401, 200]
            for path in (f"/v1/estimate?{QUERY}", f"/v1/preview?{QUERY}"):
                statuses = [
                    http.post(path, content=PNG, headers=h).status_code
                    for h in ({"Authorization": "Bearer é".encode()}, bearer)
                ]
                assert statuses == [401, 200]
            assert http.get("/readyz").status_code == 200
            for offered, status in (NEXT_KEY, 200), ("a", 401), ("successor", 401):
                assert http.get("/v1/models", headers={"Authorization": f"Bearer {offered}"}).status_code == status
        for credentials, field in (
            ({}, "error"),
            ({"additional_headers": bearer}, "hands"),
            ({"subprotocols": ["handvox", f"key.{KEY.encode().hex()}"]}, "hands"),
        ):
            with connect(f"{server.ws}/v1/track?{QUERY}", ssl=trust, proxy=None, **credentials) as websocket:
                if field == "hands":
                    websocket.send(PNG)
                assert json.loads(websocket.recv(60))[field]
        with Client(server.grpc, tls=cert, api_key=KEY) as client:
            assert client.estimate(depth, camera).hands
        with Client(server.grpc, tls=cert, api_key="wrong") as client:
            for call in (
                lambda: client.estimate(depth, camera),
                lambda: list(client.track([depth], camera)),
                client.topology,
            ):
                with pytest.raises(UnauthorizedError):
                    call()
        with Client(server.grpc, api_key=KEY) as plaintext, pytest.raises(UnavailableError):
            plaintext.estimate(depth, camera)
        with pytest.raises(httpx.TransportError):
            httpx.get(server.url.replace("https", "http"), trust_env=False)
        until(lambda: {line["port"] for line in server.logged("TLS handshake failed")} == {"http", "grpc"}, 30)
        assert [line["reason"] for line in lines(server.log) if line.get("port") == "http"] == ["HTTP_REQUEST"]
        assert KEY not in server.log
    assert (server.process.returncode, lines(server.log)[-1]["level"]) == (0, "info")


def test_the_reference_page_takes_a_key_and_uploads_a_form(tmp_path):
    chromium = tool("chromium")
    with Server(tmp_path, "--api-key", KEY, "--api-key", NEXT_KEY) as server, sync_playwright() as playwright:
        assert server.http.get("/v1/models", headers={"Authorization": f"Bearer {NEXT_KEY}"}).is_success
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{server.url}/docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux input").fill(KEY)
        page.locator(".modal-ux button[type=submit]").click()
        page.locator(".modal-ux .close-modal").click()
        route = page.locator(".opblock", has_text="/v1/estimate")
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Try it out").click()
        route.locator(".body-param-content-type select").select_option("multipart/form-data")
        for part, path in ("frame", FRAME), ("camera", FOLDER / "camera.json"):  # it sends the other parts empty
            route.locator(f"[data-property-name={part}] input[type=file]").set_input_files(path)
        with page.expect_response("**/v1/estimate") as answer:
            route.get_by_role("button", name="Execute").click()
        assert answer.value.json()["hands"]


def test_other_origins_are_refused_unless_allowed(server):
    allowed = server.http.post(f"/v1/estimate?{QUERY}", content=PNG, headers={"Origin": "https://app.example"})
    assert allowed.headers["access-control-allow-origin"] == "https://app.example"
    assert server.http.get("/v1/models", headers={"Origin": server.url}).status_code == 200
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://other.example", "Host": "other.example"},
    ):
        refused = server.http.get("/v1/models", headers=headers)
        assert refused.status_code == 403
        assert "access-control-allow-origin" not in refused.headers
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(f"{server.ws}/v1/track", origin="https://other.example", proxy=None),
    ):
        pass


def test_limits_refuse_at_once_and_recover(tmp_path, depth, camera):
    limits = {"HANDVOX_MAX_STREAMS": "1", "HANDVOX_MAX_QUEUE": "1", "HANDVOX_MAX_BODY_MIB": "1"}
    with Server(tmp_path, env=limits) as server, Client(server.grpc) as client:

        def status(content=PNG):
            return server.http.post(f"/v1/estimate?{QUERY}", content=content).status_code

        assert status(bytes(2**20 + 1)) == status(iter([bytes(2**19)] * 3)) == 413
        with pytest.raises(TooLargeError):
            client.estimate(depth / 1000, camera)
        with half_sent_request(server):
            assert status() == 503
            with pytest.raises(OverloadedError):
                client.estimate(depth, camera)
        until(lambda: status() == 200)
        with connect(f"{server.ws}/v1/track", proxy=None):
            until(lambda: server.metric("handvox_streams") == 1)
            with pytest.raises(OverloadedError, match="max-streams"):
                list(client.track([depth], camera))
        until(lambda: server.metric("handvox_streams") == 0)
        assert len(list(client.track([depth], camera))) == 1


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_finishes_requests_in_progress_and_ends_streams(tmp_path, name):
    with started(tmp_path, on_hangup=signal.SIG_DFL) as server, half_sent_request(server) as upload:
        with connect(f"{server.ws}/v1/track?{QUERY}", proxy=None) as websocket:
            until(lambda: server.metric("handvox_streams") == 1)
            server.process.send_signal(getattr(signal, name))
            assert json.loads(websocket.recv(60))["error"]["code"] == "unavailable"
        assert [server.http.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]
        upload.sendall(PNG[99:])
        assert upload.recv(99).startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0


def test_a_server_under_nohup_outlives_its_terminal(tmp_path):
    with started(tmp_path, on_hangup=signal.SIG_IGN) as server:
        server.process.send_signal(signal.SIGHUP)
        assert [server.http.get("/readyz").status_code for _ in range(5)] == [200] * 5


def test_not_ready_until_warm(tmp_path):
    with Server(tmp_path, env={"NUMBA_CACHE_DIR": str(tmp_path)}, wait_for="warming up") as server:
        assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert server.http.post(f"/v1/estimate?{QUERY}", content=PNG).status_code == 503
        assert health(server) == "NOT_SERVING"
        server.process.kill()


def test_ready_once_warm(server):
    assert (server.http.get("/readyz").status_code, health(server)) == (200, "SERVING")


@pytest.mark.parametrize("flag", ["--http-port", "--grpc-port", "--backend", "--tls-key"])
def test_a_server_that_cannot_start_says_why(server, flag):
    values = {"--http-port": server.url, "--grpc-port": server.grpc, "--backend": "tensorrt", "--tls-key": "key.pem"}
    run = handvox("serve", "--http-port", 0, "--grpc-port", 0, flag, values[flag].rpartition(":")[2])
    assert run.returncode in (2, 3)
    assert flag in run.stderr.splitlines()[-1]


def test_logs_are_json_with_request_ids_and_metrics_count(server):
    before = [
        server.metric(name) for name in ("handvox_hands_total", "handvox_requests_total", "handvox_queue_seconds_count")
    ]
    for offered, kept in (("my-id.1", True), ('"}{ spaced', False)):
        answer = server.http.post(f"/v1/estimate?{QUERY}&mesh=true", content=PNG, headers={"X-Request-ID": offered})
        assert (answer.headers["x-request-id"] == offered) == kept
        (line,) = [line for line in lines(server.log) if line.get("request_id") == answer.headers["x-request-id"]]
        assert (line["transport"], line["outcome"]) == ("rest", "ok")
    after = [
        server.metric(name) for name in ("handvox_hands_total", "handvox_requests_total", "handvox_queue_seconds_count")
    ]
    assert all(now >= then + 2 for now, then in zip(after, before, strict=True))
    assert 'handvox_stage_seconds_count{model="depth",stage="register"}' in server.http.get("/metrics").text


def test_frames_are_counted_by_model(server, client):
    def counts():
        return {row for row in server.http.get("/metrics").text.splitlines() if row.startswith("handvox_frames_total")}

    before = counts()
    client.estimate(np.zeros((64, 64, 3), "u1"), model="color")
    assert [row.split()[0] for row in counts() - before] == ['handvox_frames_total{model="color",outcome="no_hand"}']


@pytest.mark.parametrize("transport", ["rest", "websocket", "grpc"])
@pytest.mark.parametrize("trace_id", ["4bf92f3577b34da6a3ce929d0e0e4736", "0" * 32, '"}{'])
def test_a_well_formed_traceparent_reaches_the_log(server, transport, trace_id):
    own_id = uuid.uuid4().hex
    headers = {"x-request-id": own_id, "traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    if transport == "rest":
        server.http.post("/v1/estimate", headers=headers)
    elif transport == "websocket":
        with connect(f"{server.ws}/v1/track", additional_headers=headers, proxy=None):
            pass
    else:
        with grpc.insecure_channel(server.grpc) as channel:
            HandServiceStub(channel).GetTopology(pb.GetTopologyRequest(), metadata=[*headers.items()])
    (line,) = until(lambda: [line for line in server.logged("request") if line["request_id"] == own_id])
    expected = (trace_id, headers["traceparent"]) if trace_id.startswith("4") else (None, None)
    assert (line.get("trace_id"), line.get("traceparent")) == expected


def test_promtool_accepts_the_metrics(server):
    server.http.post(f"/v1/estimate?{QUERY}", content=PNG)
    run = subprocess.run(
        [tool("promtool"), "check", "metrics"], input=server.http.get("/metrics").content, capture_output=True
    )
    assert run.returncode == 0, run.stderr


def test_buf_accepts_the_contract():
    run = subprocess.run([tool("buf"), "lint"], cwd=Path(__file__).parents[2] / "proto", capture_output=True)
    assert run.returncode == 0, run.stdout


def test_schemathesis_finds_no_fault(server, tmp_path):
    # Random bytes are not a frame, so the one check that expects them to be accepted is left out.
    flags = ["--exclude-checks", "positive_data_acceptance", "--max-examples", "15", "--seed", "1", "--no-color"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *flags]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout


def test_real_answers_match_the_published_schema(server):
    import jsonschema_rs

    route = server.http.get("/openapi.json").json()["paths"]["/v1/estimate"]["post"]
    answer = server.http.post(
        f"/v1/estimate?{QUERY}&mesh=true&openxr=true&gestures=true&occupancy=true&angles=true", content=PNG
    ).json()
    assert answer["hands"]
    jsonschema_rs.validate(route["responses"]["200"]["content"]["application/json"]["schema"], answer)


def test_no_request_waits_for_a_kernel_that_the_warm_up_left_out(tmp_path, depth, camera):
    env = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}  # Numba then prints each kernel that it loads or saves
    with (tmp_path / "kernels").open("w") as kernels:
        server = Server(tmp_path, env=env | {"HANDVOX_MODEL": ""}, stdout=kernels)
    with server, Client(server.grpc) as client:
        warm, everything = (tmp_path / "kernels").read_text(), {"mesh": True, "cloud": True, "openxr": True}
        for frame in depth, (depth / 1000).astype("f4"):
            own = replace(camera, depth_unit=None)
            for lens in own, replace(own, distortion=(0.02, 0, 0, 0)), replace(own, is_range=True):
                assert client.estimate(frame, lens, box=(0, 0, 400, 400), occupancy=True, **everything).hands
        for registration in "nrga++", "nrga", "dispvox", "none":
            assert all(r.hands for r in client.track([depth] * 2, camera, registration=registration, **everything))
        for side in 192, 900:
            assert client.estimate(staged_photo(side=side), model="color", **everything).hands
        beside = ColorCamera(476, 476, 319.5, 239.5, 640, 480, np.eye(4), (0.02, 0, 0, 0))
        for lens in camera, replace(camera, distortion=(0.02, 0, 0, 0)), replace(camera, color=beside):
            picture = np.ascontiguousarray(staged_photo(side=640)[:480])
            assert client.estimate(depth, lens, color=picture, angles=True, **everything).model == "rgbd"
        assert client.topology("unity").faces.size
        assert server.http.get("/v1/topology.glb").is_success
        assert (tmp_path / "kernels").read_text() == warm != ""


def test_a_connection_that_never_finishes_its_headers_is_closed(tmp_path):
    with Server(tmp_path, "--idle-timeout", 0.5) as server:
        host, _, port = server.url.removeprefix("http://").partition(":")
        for sent in b"", b"GET /healthz HTTP/1.1\r\nHo":
            with socket.create_connection((host, int(port)), timeout=30) as connection:
                connection.sendall(sent)
                assert connection.recv(99) == b""
        assert server.http.get("/healthz").is_success


def test_refused_frames_are_not_kept_in_memory(tmp_path):
    with Server(tmp_path) as server:
        before = server.metric("process_resident_memory_bytes")
        with connect(f"{server.ws}/v1/track?{QUERY}&recording=true", proxy=None, compression=None) as stream:
            for _ in range(12):
                stream.send(bytes(40 * 2**20))
                assert json.loads(stream.recv())["error"]["code"] == "bad_frame"
        until(lambda: time.sleep(0.5) or server.metric("process_resident_memory_bytes") < before + 100 * 2**20, 15)
