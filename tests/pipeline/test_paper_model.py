"""The shipped `paper` model."""

import json
import shutil

import numpy as np
import pytest

from handvox import Camera, Client, HandEstimator, HandTracker, read_frames, topology
from handvox.bundles.bundle import SHIPPED, Bundle
from handvox_models.evaluation.synthetic import held_out
from support import CAMERA, Server, encoded, handvox, lines, mean_mm, render, staged


@pytest.fixture(scope="module")
def paper():
    return HandEstimator("paper", threads=1)


def test_unseen_synthetic_hands_in_the_air(paper):
    errors_mm = []
    for example in held_out(20).spaced():
        truth, frame = example.hands[0], (example.depth.values, Camera(**vars(example.depth.pinhole)))
        found = [paper.estimate(*frame, mesh=True, registration=kind).hands for kind in ("gcn", "none")]
        assert 1 <= len(found[0]) <= len(example.hands)
        hand, plain = (min(hands, key=lambda each: mean_mm(each.joints, truth.joints_m)) for hands in found)
        volume = np.linalg.det((hand.vertices - hand.joints[0])[topology().side(hand.side).faces]).sum() / 6
        assert 100e-6 < volume < 1200e-6
        vertices_mm = (mean_mm(each.vertices, truth.vertices_m) for each in (hand, plain))
        errors_mm.append((mean_mm(hand.joints, truth.joints_m), *vertices_mm))
    joints_mm, registered_mm, surface_mm = np.mean(errors_mm, 0)
    assert joints_mm < 13
    assert registered_mm < min(surface_mm, 13)


def test_real_frames_of_a_hand_and_a_face(real_data, paper):
    truth = json.loads((real_data / "real/sr305/truth.json").read_text())["frames"]
    for frame in read_frames(real_data / "real/sr305"):
        (hand,), (label,) = paper.estimate(frame).hands, truth[frame.source]
        assert hand.side == label["side"]
        assert mean_mm(hand.joints.mean(0), label["centre"]) < 40


def test_the_joints_are_v2v_pose_nets_and_not_the_guides(paper, depth, camera, hand):
    ran, backend = [], paper.backend

    class Watched:
        voxelize = staticmethod(backend.voxelize)

        def run(self, graphs, samples, fetch=()):
            ran.extend(graphs)
            return backend.run(graphs, samples, fetch)

    (found,) = HandEstimator(paper.bundle, Watched()).estimate(depth, camera).hands
    assert ran[-2:] == ["guide", "pose"]
    assert ran.count("pose") == 1
    assert (found.side, found.score) == (hand.side, pytest.approx(hand.score, abs=0.05))
    assert 1 < mean_mm(found.joints, hand.joints) < 13


def test_the_shipped_graphs_match_torch(depth, camera):
    (ours,), (theirs,) = (
        HandEstimator("paper", name, 1).estimate(depth, camera, mesh=True).hands for name in ("cpu-fp32", "torch")
    )
    assert mean_mm(ours.vertices, theirs.vertices) < 0.1


def test_a_bundle_of_ones_own_called_paper_is_not_replaced_by_the_shipped_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paper").mkdir()
    assert Bundle.open("paper").folder == SHIPPED / "paper"
    shutil.copy(SHIPPED / "paper/manifest.json", tmp_path / "paper")
    assert Bundle.open("paper").folder.resolve() == tmp_path / "paper"


def test_a_moving_hand_keeps_its_id_and_is_read_as_a_single_frame_is(paper):
    tracker = HandTracker(paper, smooth=False)
    for step in range(10):
        frame = render(staged((-0.1 + 0.008 * step, 0, 0.46), step / 40), step)
        (tracked,), (single,) = (read(frame, CAMERA).hands for read in (tracker.track, paper.estimate))
        assert tracked.id == 0
        assert mean_mm(tracked.joints, single.joints) < 4


def test_the_command_and_the_server_give_the_librarys_mesh(paper, depth, camera, tmp_path):
    (expected,) = paper.estimate(depth, camera, mesh=True).hands
    (tmp_path / "frame.png").write_bytes(encoded(depth))
    (tmp_path / "camera.json").write_text(
        json.dumps({key: getattr(camera, key) for key in ("fx", "fy", "cx", "cy", "depth_unit")})
    )
    (result,) = lines(handvox("estimate", tmp_path / "frame.png", "--model", "paper", "--mesh").stdout)
    assert mean_mm(result["hands"][0]["vertices"], expected.vertices) < 0.1
    with Server(tmp_path, "--model", "paper") as server, Client(server.grpc) as client:
        (served,) = client.estimate(depth, camera, mesh=True).hands
    assert mean_mm(served.vertices, expected.vertices) < 0.1
