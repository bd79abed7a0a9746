"""`--processes`: one server on two ports, however many processes it is."""

import math
import os
import signal
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest

from handvox import Client
from handvox.errors import OverloadedError
from handvox.server import settings
from handvox.system.cores import quota_bytes
from support import INTRINSICS, Server, encoded, handvox, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares out a port's connections")


def follower_of(server):
    (pid,) = "".join(path.read_text() for path in Path(f"/proc/{server.process.pid}/task").glob("*/children")).split()
    return int(pid)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_processes_share_the_work_and_report_as_one(tmp_path, depth, camera):
    def one_frame_and_a_wait():
        yield depth
        done.wait()

    env, done = {"TMPDIR": str(tmp_path), "HANDVOX_API_KEY": "k"}, threading.Event()
    with Server(tmp_path, "--processes", 2, "--max-streams", 1, env=env) as server, ExitStack() as stack:
        client, follower = stack.enter_context(Client(server.grpc, api_key="k")), follower_of(server)
        stack.callback(done.set)
        server.http.headers["Authorization"] = "Bearer k"

        def two_streams_are_open():  # each process admits one
            stream = stack.enter_context(closing(client.track(one_frame_and_a_wait(), camera, live=True)))
            try:
                assert next(stream).hands
            except OverloadedError:
                return False
            return server.metric("handvox_streams") == 2

        until(two_streams_are_open)
        for _ in range(12):  # each on a new connection
            ask = {"params": INTRINSICS, "content": encoded(depth), "trust_env": False}
            assert httpx.post(f"{server.url}/v1/estimate", **ask).status_code == 401
            assert httpx.post(f"{server.url}/v1/estimate", headers=server.http.headers, **ask).json()["hands"]
        assert server.metric("handvox_frames_total") == 2 + 12
        assert server.metric("handvox_workers") == 2 * settings.Settings(processes=2).worker_count
        own_bytes = int(Path(f"/proc/{follower}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        assert 1.5 < server.metric("process_resident_memory_bytes") / own_bytes < 3

        second = handvox("serve", "--processes", 2, "--http-port", 0, "--grpc-port", server.grpc.rpartition(":")[2])
        assert "choose another --grpc-port" in second.stderr
    assert server.process.returncode == 0
    assert not is_running(follower)
    assert not list(tmp_path.glob("handvox-metrics-*"))


@pytest.mark.parametrize("killed", ["first", "follower"])
def test_no_process_outlives_another(tmp_path, killed):
    with Server(tmp_path, "--processes", 2, env={"TMPDIR": str(tmp_path)}) as server:
        follower = follower_of(server)
        os.kill(follower if killed == "follower" else server.process.pid, signal.SIGKILL)
        assert server.process.wait(30) != 0
        until(lambda: not is_running(follower))
        assert ("ended with status -9" in server.log) == (killed == "follower")


@pytest.mark.parametrize(
    ("cores", "given", "processes", "workers"),
    [
        (2, {}, 1, 2),
        (5, {}, 3, 2),
        (64, {}, 32, 2),
        (64, {"processes": 1}, 1, 8),
        (64, {"workers": 3}, 1, 3),
        (64, {"backend": "tensorrt"}, 1, 8),
        (64, {"processes": 2, "workers": 5}, 2, 5),
    ],
)
def test_every_core_gets_a_worker(monkeypatch, cores, given, processes, workers):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr("handvox.system.cores.quota_cores", lambda: cores)
    monkeypatch.setattr(settings, "quota_bytes", lambda: math.inf)
    chosen = settings.Settings(**given)
    assert (chosen.process_count, chosen.worker_count) == (processes, workers)


@pytest.mark.parametrize(
    ("name", "text", "processes"),
    [
        ("memory.max", "max\n", 32),
        ("memory.max", f"{2**29}\n", 1),
        ("memory.max", f"{7 * 2**29}\n", 3),
        ("memory/memory.limit_in_bytes", f"{2**31}\n", 2),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n", 32),
    ],
)
def test_the_processes_fit_a_containers_memory(monkeypatch, tmp_path, name, text, processes):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(text)
    monkeypatch.setattr(settings, "usable_cores", lambda: 64)
    monkeypatch.setattr(settings, "quota_bytes", lambda: quota_bytes(tmp_path))
    assert settings.Settings().process_count == processes
