import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import trees
from handvox import Client, HandEstimator, HandTracker, topology
from handvox.bundles.bundle import Bundle
from handvox.errors import BadOptionError
from handvox_export.bundles import read_source
from handvox_models.datasets.readers import open_dataset
from handvox_models.evaluation.scores import evaluate
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import HEIGHT, PINHOLE, WIDTH
from handvox_models.synthesis.scenes import random_scene
from handvox_models.synthesis.sensors import Sensor
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.loop import Resources
from handvox_models.training.models import DEPTH
from handvox_models.training.plan import Plan
from handvox_models.training.run import train_run
from support import HANDVOX, Server, encoded, handvox, mean_mm

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]


def in_torch(run):
    """An estimator of a run's checkpoints, which spares an export."""
    checkpoints = read_source(str(run))
    pipeline = checkpoints["pose"].pipeline_config
    graphs = DEPTH.graphs(pipeline, checkpoints)
    bundle = Bundle("run", run, {"pipeline": pipeline.stored(), "graphs": graphs})
    return HandEstimator(bundle, TorchBackend(graphs, DEPTH.networks(checkpoints)))


@pytest.fixture(scope="module")
def strange_sensor(tmp_path_factory):
    """Frames from a sensor that reads 2 cm too far, with ripples."""
    root, rng = tmp_path_factory.mktemp("sensor"), np.random.default_rng(0)
    ripples_mm = 20 + 4 * np.sin(np.arange(WIDTH) * 1.1)
    for split, count in (("train", 120), ("test", 30)):
        made = []
        while len(made) < count:
            scene = replace(random_scene(rng, in_the_air=True), pinhole=PINHOLE, width=WIDTH, height=HEIGHT)
            frame = capture(rng, scene, sensor=Sensor(farthest_m=0.3))
            if frame.seen_area_m2(0) > 0.005:
                made.append(
                    ((frame.depth.values * 1000 + ripples_mm * (frame.depth.values > 0)).astype("u2"), scene.hands[0])
                )
        trees.own(root / split, made, PINHOLE, mesh=False)
    return root


@pytest.mark.parametrize("processes", [1, 2])
def test_fine_tuning_on_a_new_sensor_lowers_its_error(strange_sensor, estimator, tmp_path, unused_port, processes):
    launcher = HANDVOX if processes == 1 else [*TORCHRUN, "--master-port", str(unused_port), "-m", "handvox"]
    command = [*launcher, "train", "--from", "depth", "--data", strange_sensor, "--out", tmp_path, "--device", "cpu"]
    steps, minutes = 0, 0.15
    while steps < 5:  # a slow machine resumes until it has had as many
        done = subprocess.run([*command, "--minutes", str(minutes), "--threads", "1"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        state, minutes = Checkpoint.load(tmp_path / "pose.pt"), minutes * 2
        steps = state.steps
    assert state.samples == steps * 64 * processes
    assert Checkpoint.load(tmp_path / "mesh.pt").steps == 0
    test = open_dataset(strange_sensor, "test")
    before, after = (evaluate(each, test, "truth").summary()["joints_mm"] for each in (estimator, in_torch(tmp_path)))
    assert after < before - 2


def test_a_set_with_another_skeleton_and_no_meshes_is_trained_exported_and_served(tmp_path, depth, camera):
    trees.nyu(tmp_path / "nyu")
    run, model = tmp_path / "run", tmp_path / "tuned"
    assert (
        handvox("train", "--from", "depth", "--data", tmp_path / "nyu", "--minutes", 0.002, "--out", run).returncode
        == 0
    )
    exported = handvox("export", run, "--out", model)
    assert exported.returncode == 0, exported.stderr
    assert {path.stem for path in run.glob("*.pt")} == {"detector", "verifier", "pose"}

    tuned = HandEstimator(model, threads=1)
    assert evaluate(tuned, open_dataset(tmp_path / "nyu", "test"), "truth").summary()["joints_mm"] < 30
    tracker = HandTracker(tuned, smooth=True)
    assert [tracker.track(depth, camera).hands[0].joints.shape for _ in range(2)] == [(14, 3)] * 2
    with Server(tmp_path, "--model", "depth", "--model", model) as server, Client(server.grpc) as client:
        assert (
            mean_mm(
                client.estimate(depth, camera, model="tuned").hands[0].joints,
                tuned.estimate(depth, camera).hands[0].joints,
            )
            < 0.1
        )
        names = [
            client.topology(model="tuned").joint_names,
            server.http.get("/v1/topology?model=tuned").json()["joint_names"],
        ]
        assert names == [topology(model=model).joint_names] * 2
        assert (names[0][0], client.topology(model="tuned").faces.shape) == ("palm", (0, 3))
        for output in ("mesh", "openxr", "angles"):
            with pytest.raises(BadOptionError, match=f"leave out .*{output}"):
                client.estimate(depth, camera, model="tuned", **{output: True})
    (tmp_path / "frame.png").write_bytes(encoded(depth))
    (tmp_path / "camera.json").write_text(json.dumps(camera.given()))
    assert handvox("estimate", tmp_path / "frame.png", "--model", model, "--overlay", tmp_path).returncode == 0


def test_a_set_with_another_mesh_trains_every_shape_stage_on_it(tmp_path, depth, camera):
    trees.ho3d(tmp_path / "ho3d")
    data = open_dataset(tmp_path / "ho3d", "train", trees.mano(tmp_path / "MANO_RIGHT.pkl"))
    train_run(tmp_path / "run", Plan(None, 0.01, start="depth", data=data), Resources(torch.device("cpu"), 0))
    tuned = in_torch(tmp_path / "run")
    for registration in ("gcn", "dispvox", "nrga++"):
        (hand,) = tuned.estimate(depth, camera, mesh=True, openxr=True, registration=registration).hands
        assert hand.vertices.shape == (778, 3)
        assert np.isfinite(hand.vertices).all()
    with pytest.raises(BadOptionError, match="give --data"):
        train_run(tmp_path / "run", Plan(None, 1), Resources(torch.device("cpu"), 0))


def test_one_command_writes_the_papers_tables(tmp_path):
    done = handvox("evaluate", "--tables", 16, "--frames", 2, "--out", tmp_path)
    assert done.stdout.strip() == (tmp_path / "tables.md").read_text().strip(), done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ") and line[-4:-2] != "mm"]
    assert sum(float(row[1].strip(" |")) > 0 for row in rows if row[1][0].isdigit()) == 3 + 5 + 5 + 12
