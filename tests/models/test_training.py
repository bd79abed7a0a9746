import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.utils.data import default_collate

from handvox import HandEstimator
from handvox.bundles.bundle import Bundle
from handvox.errors import BadBundleError
from handvox_export.bundles import read_source
from handvox_export.weights import read_bundle
from handvox_models.networks.layers import channels_last
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import DEPTH
from handvox_models.training.optimizer import Optimizer
from handvox_models.training.plan import Plan
from handvox_models.training.run import warm_start_share
from handvox_models.training.samples import Feed
from support import HANDVOX, handvox, mean_mm


@pytest.fixture(scope="module")
def shipped():
    return read_bundle(Bundle.open("depth"))


def test_torch_reproduces_the_shipped_reference():
    HandEstimator(backend="torch").verify()


@pytest.mark.parametrize("name", DEPTH.stages)
def test_each_network_overfits_a_batch(shipped, name):
    torch.manual_seed(0)
    stage = DEPTH.bound(DEPTH.stages[name], Feed(DEPTH.pipeline), shipped, torch.device("cpu"))
    samples = stage.samples(np.random.default_rng(1))
    batch = default_collate([next(samples) for _ in range(4)])
    network = channels_last(stage.network(DEPTH.pipeline, **stage.config), torch.device("cpu"))
    optimizer, losses = Optimizer(network, stage.rate), []
    for _ in range(20):
        torch.manual_seed(0)  # some losses draw noise of their own
        losses.append(stage.loss(network, batch)["loss"])
        optimizer.step(losses[-1], 100, 0)
    assert losses[-1] < 0.7 * losses[0]


def test_muon_takes_the_same_steps_with_and_without_bfloat16_and_resumes_either_way(monkeypatch):
    moves = []
    for order in ([True] * 4, [False] * 4, [True, False, True, False]):
        torch.manual_seed(0)
        network, state = torch.nn.Sequential(torch.nn.Linear(16, 40), torch.nn.Linear(40, 24)), None
        start = parameters_to_vector(network.parameters())
        for native in order:
            monkeypatch.setattr("handvox_models.training.optimizer.has_bfloat16", lambda _, native=native: native)
            optimizer = Optimizer(network, 0.01)
            optimizer.load_state_dict(state or optimizer.state_dict())
            optimizer.step(network(torch.randn(64, 16)).square().mean(), 100, 0)
            state = optimizer.state_dict()
        moves.append(parameters_to_vector(network.parameters()) - start)
    assert all((move - moves[0]).norm() < 0.05 * moves[0].norm() for move in moves[1:])


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    """The mesh stage's checkpoint when it was stopped and after it went on, and the bundle exported from that."""
    folder = tmp_path_factory.mktemp("resumed")
    run, command = (
        folder / "run",
        ["train", "--from", "depth", "--stage", "mesh", "--device", "cpu", "--workers", "1"],
    )
    with subprocess.Popen(
        [*HANDVOX, *command, "--out", run, "--minutes", "60"], stderr=subprocess.PIPE, text=True
    ) as process:
        assert "samples" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    stopped = Checkpoint.load(run / "mesh.pt")
    assert handvox(*command, "--out", run, "--minutes", (stopped.seconds + 1) / 60).returncode == 0
    exported = handvox("export", run, "--out", folder / "mine", "--frames", 2)
    assert exported.returncode == 0, exported.stderr
    return stopped, Checkpoint.load(run / "mesh.pt"), Bundle.open(folder / "mine")


def test_a_run_from_a_bundle_is_stopped_resumed_exported_and_served(resumed_run, shipped, depth, camera, hand):
    stopped, resumed, bundle = resumed_run
    assert 0 < stopped.steps < resumed.steps
    assert resumed.history == shipped["mesh"].runs
    result = HandEstimator(bundle.folder).estimate(depth, camera, mesh=True)
    assert result.model == "mine"
    assert 0 < mean_mm(result.hands[0].vertices, hand.vertices) < 3


def test_bundle_to_torch_to_bundle_keeps_weights_and_reference(resumed_run, shipped):
    _, mesh, again = resumed_run
    mine, theirs = again.reference()[1]["joints"], Bundle.open("depth").reference()[1]["joints"]
    assert mean_mm(mine, theirs) < 0.05  # the number of threads changes the rounding
    stored = read_bundle(again)
    learned = {key: value if value.ndim else 0 * value for key, value in mesh.weights.items()}  # no count of batches
    torch.testing.assert_close(stored.pop("mesh").weights, learned, rtol=1e-3, atol=1e-6, check_stride=False)
    for name, checkpoint in stored.items():
        assert checkpoint.runs == shipped[name].runs
        assert all(torch.equal(value, shipped[name].weights[key]) for key, value in checkpoint.weights.items())
    assert b"site-packages" not in again.read("pose.onnx")


def test_a_short_run_on_the_same_scenes_goes_on_gently(shipped):
    pose, plan = replace(shipped["pose"], history=[{"minutes": 300}, {"minutes": 100}]), Plan("depth", 1)
    shares = [warm_start_share(pose, minutes * 60, plan) for minutes in (4, 100, 400, 1600)]
    assert shares == pytest.approx([0.05, 0.25, 0.5, 0.5])
    assert warm_start_share(pose, 240, replace(plan, grid=56)) == 0.5


def test_untrained_weights_are_never_exported(tmp_path, shipped):
    for name, checkpoint in shipped.items():
        replace(checkpoint, history=[] if name == "pose" else checkpoint.runs).save(tmp_path / f"{name}.pt")
    with pytest.raises(BadBundleError, match="no trained pose"):
        read_source(str(tmp_path))
