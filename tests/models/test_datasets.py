import json
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes, integer_dtypes
from PIL import Image

import trees
from handvox.errors import BadDataError, BadOptionError
from handvox_models.datasets.base import Answer
from handvox_models.datasets.mano import Mano
from handvox_models.datasets.pickles import load_pickle
from handvox_models.datasets.readers import open_dataset
from handvox_models.evaluation.scores import evaluate
from support import handvox, mean_mm

NYU_ORDER = [trees.AS_NYU[place] for place in (32, 30, 31, 27, 25, 24, 21, 18, 15, 12, 9, 6, 3, 0)]
ALL = list(range(21))
SETS = {
    "hands17": (trees.BIGHAND, ALL, 10),
    "hands19": (trees.BIGHAND, ALL, 9),
    "ho3d": (trees.BIGHAND, ALL, 10),
    "nyu": (trees.NYU, NYU_ORDER, 10),
    "icvl": (trees.ICVL, trees.AS_ICVL, 10),
    "msra": (trees.MSRA, ALL, 17),
    "own": (trees.BIGHAND, ALL, 10),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    for name in SETS:
        getattr(trees, name)(folder / name)
    trees.mano(folder / "MANO_RIGHT.pkl")
    return folder


@pytest.mark.parametrize("name", SETS)
def test_each_reader_gives_metres_in_the_cameras_space(root, estimator, name):
    (camera, order, count), data = SETS[name], open_dataset(root / name, "train")
    example, (depth, hand) = data.read(3), trees.frames(camera)[3]
    assert (data.count, example.depth.pinhole, example.hands[0].is_right) == (count, camera[0], True)
    np.testing.assert_allclose(example.hands[0].joints_m, hand.joints_m[order], atol=1e-6)
    column, row = camera[0].project(hand.joints_m[9]).astype(int)
    read_m = example.depth.sample_m(np.arange(row - 30, row + 30), np.arange(column - 30, column + 30))
    np.testing.assert_allclose(read_m, depth[row - 30 : row + 30, column - 30 : column + 30] / 1000, atol=1e-4)
    assert bool(len(data.layout.faces)) == (name == "own")
    for centre in ("detector", "box", "truth"):
        summary = evaluate(estimator, data, centre, most=2).summary()
        assert (summary["frames"], summary["misses"]) == (2, 0)
        assert summary["joints_mm"] < 10


def test_splits(root):
    assert [example.name for example in open_dataset(root / "hands19", "test").spaced()] == ["image_D00000010.png"]
    assert [open_dataset(root / "msra", split).count for split in ("test", "test-P4", "train-P4")] == [10, 1, 26]
    assert open_dataset(root / "icvl", "test").count == 10
    with pytest.raises(BadOptionError, match="train, test, challenge"):
        open_dataset(root / "hands19", "validation")


def test_nyus_own_packing(root, real_data, tmp_path):
    shutil.copytree(root / "nyu/test", tmp_path / "test")
    shutil.copy(real_data / "formats/nyu_depth_1_0000001.png", tmp_path / "test/depth_1_0000001.png")
    expected = np.asarray(Image.open(real_data / "real/nyu/0000.png"))
    np.testing.assert_array_equal(open_dataset(tmp_path, "test").read(0).depth.values, expected)


@pytest.mark.parametrize("name", ["hands19", "ho3d"])
def test_mano_gives_the_meshes(root, name):
    data, hand = open_dataset(root / name, "train", root / "MANO_RIGHT.pkl"), trees.frames(trees.BIGHAND)[0][1]
    assert data.layout.vertices_m.shape == (778, 3)
    # The stand-in is at rest, and the frame's hand is flat.
    assert mean_mm(data.read(0).hands[0].vertices_m, hand.vertices_m()[trees.mano_vertices()]) < 25


def test_a_turned_mano_joint_carries_its_finger_and_nothing_else(root):
    mano, turns = Mano.load(root / "MANO_RIGHT.pkl"), np.zeros((16, 3))
    turns[1] = np.pi / 2, 0, 0
    (_, rest), (vertices, bent) = (mano.posed(each, np.zeros(10)) for each in (0 * turns, turns))
    x, y, z = rest[3] - rest[1]
    np.testing.assert_allclose(bent[3] - bent[1], (x, -z, y), atol=1e-9)
    np.testing.assert_allclose(bent[4:], rest[4:], atol=1e-9)
    assert np.linalg.norm(vertices - bent[3], axis=1).min() < 0.012


def submitted(data, folder):
    answers = [
        Answer(example.name, example.hands[0].joints_m, example.hands[0].vertices_m) for example in data.spaced()
    ]
    return data.submit([*answers, Answer("missed")], folder)


def test_submissions_of_the_labels_are_the_labels_in_each_challenges_form(root, tmp_path):
    hand = trees.frames(trees.BIGHAND)[0][1]
    with zipfile.ZipFile(submitted(open_dataset(root / "hands17", "train"), tmp_path)) as archive:
        first, *_, last = (line.split("\t") for line in archive.read("result.txt").decode().splitlines())
    assert (first[0], last[0], set(last[1:])) == ("image_D00000001.png", "missed", {"0.0000"})
    np.testing.assert_allclose(np.array(first[1:], float), hand.joints_m[trees.AS_BIGHAND].ravel() * 1000, atol=1e-3)

    with zipfile.ZipFile(submitted(open_dataset(root / "ho3d", "train", root / "MANO_RIGHT.pkl"), tmp_path)) as archive:
        joints, vertices = json.loads(archive.read("pred.json"))
    assert np.shape(vertices) == (11, 778, 3)
    np.testing.assert_allclose(joints[0], hand.joints_m[trees.AS_MANO] * (1, -1, -1), atol=1e-6)

    for name, order in (("nyu", list(trees.AS_NYU.values())), ("icvl", trees.AS_ICVL), ("msra", trees.AS_MSRA)):
        pinhole, joints_m = SETS[name][0][0], trees.frames(SETS[name][0])[0][1].joints_m
        rows = np.loadtxt(submitted(open_dataset(root / name, "test"), tmp_path))
        np.testing.assert_allclose(rows[0], trees.uvd(joints_m[order], pinhole).ravel(), atol=1e-3)


def test_evaluate_prints_scores_and_writes_its_report_and_a_submission(root, tmp_path):
    done = handvox(
        "evaluate", "--data", root / "own", "--centre", "truth", "--registration", "nrga++", "--out", tmp_path
    )
    assert all(word in done.stdout for word in ("handvox, all", "truth", "misses", "voxel_entropy", "index_tip")), (
        done.stderr
    )
    (scores,) = json.loads((tmp_path / "scores.json").read_text())
    assert scores["aligned_joints_mm"] < scores["joints_mm"] < 6
    assert scores["auc_0_50_mm"] == pytest.approx(1 - scores["joints_mm"] / 50, abs=0.005)
    assert all(np.asarray(Image.open(tmp_path / name)).std() > 10 for name in ("errors.png", "worst-all.png"))

    assert (
        handvox("evaluate", "--data", root / "hands17", "--centre", "box", "--submission", "--out", tmp_path).returncode
        == 0
    )
    with zipfile.ZipFile(tmp_path / "result.zip") as archive:
        name, *numbers = archive.read("result.txt").decode().split()[:64]
    joints_m = np.array(numbers, float).reshape(21, 3) / 1000
    assert name == "frame/images/image_D00000001.png"
    assert mean_mm(joints_m, trees.frames(trees.BIGHAND)[0][1].joints_m[trees.AS_BIGHAND]) < 7


def test_ho3ds_test_labels_are_used_where_they_are_there(root, tmp_path):
    folder, hands = shutil.copytree(root / "ho3d", tmp_path / "ho3d"), [hand for _, hand in trees.frames(trees.BIGHAND)]
    assert not open_dataset(folder, "test").labelled
    labels = [(hand.joints_m[trees.AS_MANO] * (1, -1, -1)).tolist() for hand in hands]
    (folder / "evaluation_xyz.json").write_text(json.dumps(labels))
    assert mean_mm(open_dataset(folder, "test").read(3).hands[0].joints_m, hands[3].joints_m) < 0.01


def test_a_wrong_folder_names_what_was_expected(root, tmp_path):
    done = handvox("train", "--from", "depth", "--data", root / "nyu/train", "--out", tmp_path / "run")
    assert done.returncode == 2
    assert all(word in done.stderr for word in ("labels.jsonl", "train/joint_data.mat (NYU)", "HANDS19"))
    assert not (tmp_path / "run").exists()
    trees.hands19(tmp_path)
    (tmp_path / "Task1/training_joint_annotation.txt").unlink()
    with pytest.raises(BadDataError, match=r"training_joint_annotation\.txt is missing"):
        open_dataset(tmp_path, "train")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: line | {"source": "../0.png"}, "inside the folder"),
        (lambda line: line | {"source": "none.png"}, "does not exist"),
        (lambda line: {"source": line["source"]}, "no 'hands'"),
        (lambda line: line | {"hands": [line["hands"][0] | {"side": "Right hand"}]}, "left, right"),
        (lambda line: line | {"hands": [{"side": "left", "joints": [[0, 0, 1]] * 14}]}, "21 points"),
        (lambda line: line | {"space": "World"}, "camera, world, wrist"),
        (lambda line: [line], "one JSON object"),
        (
            lambda line: (
                line | {"hands": [{"side": "left", "joints": (np.array(line["hands"][0]["joints"]) * 1000).tolist()}]}
            ),
            "unit",
        ),
    ],
)
def test_a_bad_label_is_named_by_its_line(root, tmp_path, change, message):
    folder = shutil.copytree(root / "own", tmp_path / "own")
    first, second, *_ = (folder / "labels.jsonl").read_text().splitlines()
    (folder / "labels.jsonl").write_text(f"\ufeff{first}\r\n\r\n{json.dumps(change(json.loads(second)))}")
    with pytest.raises(BadDataError, match=f"line 3: .*{message}"):
        open_dataset(folder, "train").read(1)


def test_what_estimate_writes_is_a_data_set(root, estimator, tmp_path):
    for name in ("0.png", "1.png", "camera.json"):
        shutil.copy(root / "own" / name, tmp_path)
    handvox("estimate", tmp_path, "--mesh", "--axes", "unity", "--out", tmp_path / "labels.jsonl")
    summary = evaluate(estimator, open_dataset(tmp_path, "test")).summary()
    assert summary["joints_mm"] < 0.01 > summary["registered_vertices_mm"]


@given(arrays(floating_dtypes() | integer_dtypes(), array_shapes()), st.integers(0, 5), st.booleans())
def test_pickled_arrays_come_back(tmp_path_factory, array, protocol, fortran):
    path = tmp_path_factory.getbasetemp() / "array.pkl"
    path.write_bytes(
        pickle.dumps({"a": [np.asfortranarray(array) if fortran else array], "b": np.float32(2)}, protocol)
    )
    loaded = load_pickle(path)
    np.testing.assert_array_equal(loaded["a"][0], array)
    assert loaded["b"] == 2


def test_a_pickle_runs_nothing(tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "planted.pkl").write_bytes(pickle.dumps({"a": Planted(), "b": 1}))
    assert load_pickle(tmp_path / "planted.pkl") == {"a": None, "b": 1}
    assert not (tmp_path / "ran").exists()
    (tmp_path / "objects.pkl").write_bytes(pickle.dumps(np.array([print], object)))
    with pytest.raises(BadDataError, match=r"objects\.pkl"):
        load_pickle(tmp_path / "objects.pkl")
