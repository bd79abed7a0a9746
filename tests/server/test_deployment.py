"""The files in deploy/, with the real Traefik, Prometheus, Compose and kustomize."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml

from balancer import DEPLOY, ROOT, answer, balanced, free_address, running
from handvox import Client, Frame
from handvox.bench.load import Outcome, Sensor, Target, looped, ramp, sender
from handvox.errors import BadOptionError
from handvox.system.cores import quota_cores
from support import INTRINSICS, encoded, handvox, tool, until


def test_replicas_share_streams_which_go_on_when_one_is_killed(tmp_path, depth, camera):
    def frames():
        while not done.wait(0.1):
            yield depth

    done = threading.Event()
    with balanced(tmp_path) as (replicas, _, grpc), Client(grpc) as client:
        streams = []
        for _ in range(4):
            streams.append(client.track(frames(), camera, live=True))
            assert next(streams[-1]).hands
        assert [each.metric("handvox_streams") for each in replicas] == [2, 2]
        replicas[0].process.kill()
        for stream in streams:
            assert all(next(stream).hands for _ in range(6))
        assert replicas[1].metric("handvox_streams") == 4
        done.set()


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_a_stream_that_is_waiting_for_answers_outlives_its_replica(tmp_path, depth, camera, fate):
    with balanced(tmp_path) as (replicas, _, grpc), Client(grpc) as client:
        stream = client.track([depth] * 30, camera)
        results = [next(stream)]
        (own,) = (each for each in replicas if each.metric("handvox_streams"))
        own.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)  # in which the client fills its window
        own.process.send_signal(getattr(signal, fate))
        (giving_up := threading.Timer(60, stream.close)).start()
        results += stream
        giving_up.cancel()
        own.process.kill()
    assert [result.frame for result in results] == list(range(30))


def test_no_request_fails_while_a_replica_drains(tmp_path, depth, camera):
    png = encoded(depth)
    with balanced(tmp_path) as (replicas, http, grpc), Client(grpc) as client, httpx.Client(trust_env=False) as rest:

        def ask():
            assert client.estimate(depth, camera).hands
            assert rest.post(f"{http}/v1/estimate", params=INTRINSICS, content=png).json()["hands"]

        until(lambda: ask() or all(each.metric("handvox_frames_total") > 3 for each in replicas))
        replicas[0].process.terminate()
        until(lambda: ask() or replicas[0].process.poll() == 0)
        for _ in range(10):
            ask()


def test_prometheus_has_every_metric_that_the_dashboard_and_alerts_name(server, client, depth, camera, tmp_path):
    client.estimate(depth, camera)
    config, address = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text()), free_address()
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    (tmp_path / "key").write_text("none")
    job |= {"static_configs": [{"targets": [server.url.removeprefix("http://")]}], "scrape_interval": "1s"}
    job["authorization"]["credentials_file"], config["rule_files"] = "key", [str(DEPLOY / "prometheus/alerts.yml")]
    (tmp_path / "prometheus.yml").write_text(yaml.dump(config))
    assert (
        subprocess.run(
            [tool("promtool"), "check", "config", tmp_path / "prometheus.yml"], capture_output=True
        ).returncode
        == 0
    )

    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    queries = [each["expr"] for each in (*rules, *(target for panel in panels for target in panel["targets"]))]
    flags = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={tmp_path}/data",
    ]
    with running([tool("prometheus"), *flags]):

        def series(query):
            response = answer(f"http://{address}/api/v1/query", query=query)
            return response and response.json()["data"]["result"]

        until(lambda: series("handvox_workers"))
        for query in queries:
            names = re.findall(r"\b(?:up|(?:handvox|process)_\w+)\b", query)
            assert series(query) is not None
            assert names
            assert all(map(series, names)), query


def test_compose_publishes_on_loopback_unless_told():
    def published(**env):
        command = [tool("docker-compose"), "--profile", "gpu", "config", "--format", "json"]
        services = json.loads(subprocess.check_output(command, cwd=ROOT, env={"PATH": os.environ["PATH"], **env}))[
            "services"
        ]
        assert {each["build"]["target"] for each in services.values() if "build" in each} == {"cpu", "gpu"}
        assert all(
            Path(v["source"]).exists()
            for each in services.values()
            for v in each.get("volumes", ())
            if v["type"] == "bind"
        )
        return {(port["host_ip"], port["target"]) for each in services.values() for port in each.get("ports", ())}

    assert {host for host, _ in published()} == {"127.0.0.1"}
    assert {port for host, port in published(HANDVOX_PUBLISH="0.0.0.0") if host == "0.0.0.0"} == {8000, 50051}


@pytest.mark.parametrize(("overlay", "tag"), [("base", "cpu"), ("gpu", "gpu")])
def test_kubernetes_manifests_build(overlay, tag):
    built = subprocess.check_output([tool("kustomize"), "build", DEPLOY / "kubernetes" / overlay])
    kinds = {each["kind"]: each["spec"] for each in yaml.safe_load_all(built)}
    assert kinds.keys() == {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"}
    (container,) = kinds["Deployment"]["template"]["spec"]["containers"]
    assert (container["image"], "nvidia.com/gpu" in container["resources"]["limits"]) == (
        f"handvox:{tag}",
        tag == "gpu",
    )
    assert kinds["Service"]["selector"] == kinds["Deployment"]["template"]["metadata"]["labels"]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, np.inf),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu.max": "150000 100000\n"}, 1.5),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_containers_cpu_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert quota_cores(tmp_path) == cores


@pytest.mark.parametrize("address", ["grpc", "ws", "url"])
def test_bench_loads_a_server_over_each_transport(server, address):
    before = server.metric("handvox_hands_total")
    done = handvox("bench", "--server", getattr(server, address), "--streams", 2, "--seconds", 0.3)
    assert done.returncode == 0, done.stderr
    streams, served, *_ = done.stdout.splitlines()[1].split()
    assert streams == "2"
    assert float(served) / 100 * 2 * 9 <= server.metric("handvox_hands_total") - before > 0


@pytest.mark.parametrize("dtype", ["u2", "i4", "f8"])
def test_a_users_frames_load_a_server_as_the_sensor_saw_them(server, depth, camera, dtype):
    lens = replace(camera, depth_unit=None, distortion=(0.01, 0, 0, 0))
    own = [Frame((depth * (0.001 if dtype == "f8" else 1)).astype(dtype), camera=lens)] * 3
    frames, camera = looped(own)
    before = server.metric("handvox_hands_total")
    sensor = Sensor([frame.depth for frame in frames], camera, time.monotonic() + 0.5, 4)
    answered = len([*sender(Target.of(server.url))(sensor)])
    assert server.metric("handvox_hands_total") - before == answered > 0
    with pytest.raises(BadOptionError, match="differ in size"):
        looped([*own, Frame(depth[::2])])


@pytest.mark.parametrize("capacity", [0, 1, 5, 13, 256])
def test_the_ramp_finds_the_capacity_in_few_trials(capacity):
    trials = list(ramp(lambda streams: Outcome(np.array([min(capacity / streams, 1) ** 9]), np.ones(1))))
    assert max(streams * outcome.held for streams, outcome in trials) == capacity
    assert len(trials) < 10
