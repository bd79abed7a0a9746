import json
import shutil
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree
from torch.utils.data import default_collate

import trees
from handvox import Camera, Frame, HandEstimator
from handvox.bundles.bundle import Bundle
from handvox.errors import BadOptionError, HandvoxError
from handvox.hand.cloud import PART_COLOURS, even_samples
from handvox.hand.layout import own_layout
from handvox.options import Options
from handvox_export.bundles import write_graphs
from handvox_export.weights import read_bundle
from handvox_models.datasets.readers import open_dataset
from handvox_models.evaluation.pictures import camera_facing, cloud_distances
from handvox_models.evaluation.scores import evaluate
from handvox_models.fusion.readings import read_views
from handvox_models.fusion.recording import fuse_folder
from handvox_models.networks.layers import channels_last
from handvox_models.synthesis.clips import seen_from
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.color_losses import chamfer, color_loss, earth_movers
from handvox_models.training.color_samples import color_samples
from handvox_models.training.models import COLOR, PLAIN_COLOR
from handvox_models.training.optimizer import Optimizer
from handvox_models.training.plan import Plan, prepare
from handvox_models.training.samples import Feed
from support import handvox, mean_mm, staged


def test_the_distances_are_equations_1_and_2():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 3))
    squares = np.square(a[:, None] - b).sum(-1)
    expected = (
        squares.min(0).mean() + squares.min(1).mean(),
        min(np.sqrt(squares[range(6), order]).mean() for order in permutations(range(6))),
    )
    assert [
        loss(torch.tensor(a)[None], torch.tensor(b)[None]).item() for loss in (chamfer, earth_movers)
    ] == pytest.approx(expected, abs=1e-4)
    assert cloud_distances(a / 1000, b / 1000) == pytest.approx(expected)


def test_the_facing_half_of_a_ball():
    points = np.random.default_rng(0).normal(size=(2000, 3))
    facing = camera_facing(points / np.linalg.norm(points, axis=1, keepdims=True) * 0.04)
    assert 0.35 < len(facing) / len(points) < 0.55
    assert facing[:, 2].max() < 0.005


@pytest.mark.parametrize("template", ["grid", "hand", "parts"])
def test_the_plain_form_learns_the_cloud_first_and_then_the_pose(template):
    torch.manual_seed(0)
    pipeline, stage = PLAIN_COLOR.changed(pose={"crop_px": 64}), COLOR.stages["pose"]
    samples = color_samples(np.random.default_rng(0), Feed(pipeline, first_looks=False))
    batch = default_collate([next(samples) for _ in range(2)])
    network = channels_last(stage.network(pipeline, heatmaps=False, template=template, width=32), torch.device("cpu"))
    optimizer, start = Optimizer(network, 1e-3, "two-phase adam"), network.pose_decoder[0].weight.clone()
    figures = []
    for progress in [0.0] * 48 + [0.6] * 3:
        if len(figures) == 48:
            assert network.pose_decoder[0].weight.norm() <= start.norm()  # only its decay has moved it
        figures.append(color_loss(network, batch | {"progress": torch.tensor(progress)}, two_phases=True))
        optimizer.step(figures[-1]["loss"], 100, progress)
    assert figures[47]["cloud_mm"] < 0.8 * figures[0]["cloud_mm"]
    assert figures[50]["aligned_mm"] < figures[48]["aligned_mm"]


def test_a_wrong_depth_counts_for_less_in_model_labelled_pictures(tmp_path):
    trees.freihand(tmp_path)
    data, rises = open_dataset(tmp_path, "train"), []
    network = COLOR.stages["pose"].build(read_bundle(Bundle.open("color"))["pose"])

    def in_one_light(batch):
        torch.manual_seed(0)
        return color_loss(network, batch)["loss"]

    for model_labelled in (False, True):
        feed = Feed(COLOR.pipeline, data, 1, first_looks=False, model_labelled=model_labelled)
        batch = default_collate([next(color_samples(np.random.default_rng(0), feed))])
        wrong = batch | {"joints": batch["joints"] + torch.tensor([0, 0, 2])}
        with torch.no_grad():
            rises.append(in_one_light(wrong) - in_one_light(batch))
    assert 0.2 < rises[1] / rises[0] < 0.35


def test_the_8_bit_weights_load_back_and_export_to_the_same_bytes(tmp_path):
    shipped = Bundle.open("color")
    HandEstimator(shipped, "torch").verify()
    checkpoints = read_bundle(shipped)
    again = read_bundle(write_graphs(checkpoints, tmp_path))
    assert all(
        torch.allclose(value, again["pose"].weights[key], rtol=1e-5)
        for key, value in checkpoints["pose"].weights.items()
    )
    assert sum(path.stat().st_size for path in shipped.folder.iterdir()) < 16 * 2**20


@pytest.mark.parametrize(
    ("name", "count", "camera"),
    [
        ("freihand", 4, {}),
        ("rhd", 2, {"left": True}),
        ("stb", 2, {"pinhole": trees.STB, "size": (640, 480), "left": True}),
        ("youtube3d", 2, {}),
        ("mvhand", 4, {"pinhole": trees.MVHAND[0], "size": (640, 480)}),
    ],
)
def test_each_colour_reader(color, tmp_path, name, count, camera):
    getattr(trees, name)(tmp_path / name)
    data = open_dataset(tmp_path / name, "train", trees.mano(tmp_path / "mano.pkl") if name == "youtube3d" else None)
    (hand,), truth = data.read(0).hands, trees.pictures(**camera)[0][1]
    assert (data.count, data.pictures, hand.is_right) == (count, True, truth.is_right)
    most_px = 6 if name == "youtube3d" else 0.001  # its joints are regressed from the mesh
    assert (
        np.linalg.norm(hand.pixels - camera.get("pinhole", trees.PICTURE).project(truth.joints_m), axis=1).mean()
        < most_px
    )
    if name != "youtube3d":
        assert mean_mm(hand.truth.joints_m, truth.joints_m) < 0.01
        points_m, parts = hand.cloud(500)
        assert KDTree(truth.vertices_m()).query(points_m)[0].mean() < 0.005
        assert np.linalg.norm(points_m[parts == 2].mean(0) - truth.joints_m[6]) < 0.02
    summary = evaluate(color, data, "box", most=1).summary()
    assert summary["aligned_joints_mm"] < 15
    assert 0 < summary["emd_mm"] < 35 > summary["facing_emd_mm"]


def test_fused_views_are_the_hands_skin_and_a_set_to_train_on(tmp_path, estimator):
    scene, views, out = staged((0, 0, 0.5)), tmp_path / "views", tmp_path / "fused"
    for index, (pose, frame) in enumerate(trees.around(scene, trees.MVHAND)):
        trees.save(views / f"camera_{index}/depth_7.png", np.rint(frame.depth.values * 1000).astype("u2"))
        alone = seen_from(replace(scene, meshes=scene.meshes[:2]), pose)
        trees.save(views / f"camera_{index}/color_7.jpg", trees.picture_of(alone, frame.depth.pinhole, (640, 480)))
        (views / f"camera_{index}/camera.json").write_text(
            json.dumps(vars(frame.depth.pinhole) | {"camera_to_world": pose.tolist()})
        )
    done = handvox("fuse", views, "--out", out, "--points", 1000)
    assert done.returncode == 0, done.stderr

    cloud, truth, samples = trimesh.load(out / "7.ply"), scene.hands[0], even_samples(own_layout(), 8000)
    distances_m, nearest = KDTree(samples.on(truth.vertices_m())).query(cloud.vertices)
    assert (len(cloud.vertices), distances_m.mean() < 0.003) == (1000, True)
    assert (cloud.colors[:, :3] == np.array(PART_COLOURS)[samples.parts[nearest]]).all(1).mean() > 0.9
    spacing_m = KDTree(cloud.vertices).query(cloud.vertices, 2)[0][:, 1]
    assert spacing_m.max() < 2.2 * spacing_m.min()
    line = json.loads((out / "hands.jsonl").read_text())
    assert mean_mm(line["joints"], truth.joints_m) < 4 < 20 > line["views_apart_mm"]

    assert open_dataset(out, "train").count == 4
    trained = handvox(
        "train", "--from", "color", "--data", out, "--minutes", 0.001, "--crop", 64, "--out", tmp_path / "run"
    )
    assert trained.returncode == 0, trained.stderr
    assert Checkpoint.load(tmp_path / "run/pose.pt").steps > 0
    with pytest.raises(BadOptionError, match="other data"):
        prepare(tmp_path / "run", Plan(None, 1, crop_px=64))

    labels, others = (out / "labels.jsonl").read_text(), shutil.copytree(views, tmp_path / "others")
    (views / "camera_3/depth_7.png").write_bytes(b"broken")
    for source, target, words in ((views, views, "--overwrite"), (others, out, "--overwrite"), (views, out, "depth_7")):
        with pytest.raises(HandvoxError, match=words):
            fuse_folder(estimator, source, target, 100)
    assert (out / "labels.jsonl").read_text() == labels


def test_a_views_colours_give_the_pose_where_its_depth_is_a_blur(rgbd):
    scene, pinhole = staged((0, 0, 0.5)), trees.MVHAND[0]
    pixels, truth = trees.pictures(pinhole, (640, 480))[0]
    flat, camera = np.full((480, 640), scene.hands[0].joints_m[:, 2].mean(), "f4"), Camera(**vars(pinhole))
    views = [rgbd.modality.job(Frame(flat, color=each), camera, Options(), 1).view for each in (None, pixels)]
    alone, both = read_views(rgbd, views, truth.joints_m, True)
    assert mean_mm(both.joints_m, truth.joints_m) < min(20, mean_mm(alone.joints_m, truth.joints_m) / 1.5)
