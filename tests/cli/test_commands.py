import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

from handvox.demo import CLIP, FOLDER, FRAME
from handvox_models.synthesis.photos import staged_photo
from support import encoded, handvox, lines


@pytest.fixture
def folder(tmp_path):
    frames = tmp_path / "my frames é"
    frames.mkdir()
    shutil.copy(FOLDER / "camera.json", frames)
    for name in ("1.png", "10.png"):
        shutil.copy(FRAME, frames / name)
    return frames


def test_demo_says_what_it_is_and_draws_the_hand(tmp_path):
    run = handvox("demo", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert all(words in run.stdout for words in ("synthetic", "right hand", "estimate frame.png --camera"))
    with Image.open(tmp_path / "handvox-demo.png") as picture:
        assert (np.ptp(np.asarray(picture), axis=-1) > 40).mean() > 0.02


@pytest.mark.parametrize("flags", [[], ["--track"]])
def test_a_folder_goes_on_past_a_bad_frame_and_exits_1(folder, flags):
    (folder / "2\x1b[0m.png").write_bytes(FRAME.read_bytes()[:2000])
    (folder / "3.png").write_bytes(encoded(np.zeros((480, 640), np.uint16)))
    run = handvox("estimate", folder, *flags)
    summary = [(row["source"][:2], len(row["hands"]), "error" in row, "reason" in row) for row in lines(run.stdout)]
    assert summary == [
        ("1.", 1, False, False),
        ("2\x1b", 0, True, False),
        ("3.", 0, False, True),
        ("10", 1, False, False),
    ]
    assert run.returncode == 1
    assert "2\\x1b[0m.png: the file is truncated" in run.stderr


@pytest.mark.parametrize("mesh_format", ["ply", "obj", "glb"])
def test_overlays_and_meshes_never_overwrite_frames_or_each_other(folder, hand, mesh_format):
    run = handvox(
        "estimate", folder, folder / "1.png", "--overlay", folder, "--save-mesh", folder, "--mesh-format", mesh_format
    )
    assert [row["source"] for row in lines(run.stdout)] == [str(folder / name) for name in ("1.png", "10.png", "1.png")]
    assert "vertices" not in run.stdout
    assert (folder / "1.png").read_bytes() == FRAME.read_bytes()
    assert len(list(folder.glob("*_overlay.png"))) == len(list(folder.glob(f"*.{mesh_format}"))) == 3
    mesh = trimesh.load_mesh(folder / f"10_0_right.{mesh_format}", process=False)
    y_up = (1, -1, -1) if mesh_format == "glb" else 1
    np.testing.assert_allclose(mesh.vertices, hand.vertices * y_up, atol=1e-6)


def test_single_files_are_tracked_as_one_sequence():
    rows = lines(handvox("estimate", *sorted(CLIP.glob("0*.png")), "--track").stdout)
    assert [row["frame"] for row in rows] == list(range(10))


def test_a_raw_file_with_a_matrix_or_a_unit(tmp_path, depth, hand):
    (tmp_path / "a.raw").write_bytes((depth * 8).tobytes())
    (tmp_path / "camera.json").write_text(
        '{"fx": 476, "fy": 476, "cx": 319.5, "cy": 239.5, "width": 640, "height": 480}'
    )
    (row,) = lines(handvox("estimate", tmp_path / "a.raw", "--depth-unit", 0.000125).stdout)
    np.testing.assert_allclose(row["hands"][0]["joints"], hand.joints, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["missing.png"], 1, "does not exist"),
        (["alone.png"], 2, "no intrinsics"),
        (["alone.png", "--camera", "missing.json"], 2, "cannot read the camera file"),
        ([FRAME, "--box", "1,2"], 2, "left,top,right,bottom"),
        ([FRAME, "--backend", "cuda"], 3, "cuda"),
        ([FRAME, "--out", "alone.png"], 2, "may be labels or other work"),
    ],
)
def test_refusals_are_one_line_and_leave_old_results_alone(tmp_path, arguments, code, words):
    shutil.copy(FRAME, tmp_path / "alone.png")
    (tmp_path / "old.jsonl").write_text("kept")
    run = handvox("estimate", "--out", "old.jsonl", *arguments, cwd=tmp_path)
    assert (run.returncode, len(run.stderr.splitlines())) == (code, 1)
    assert words in run.stderr
    assert (tmp_path / "old.jsonl").read_text() == "kept"


def test_a_live_playback_accounts_for_every_frame():
    rows = lines(handvox("stream", "demo", "--live").stdout)
    assert rows[-1]["frame"] + 1 == len(rows) + sum(row["skipped"] for row in rows) == 72
    assert {hand["id"] for row in rows for hand in row["hands"]} == {0}


def test_bench_prints_each_stage_and_the_baseline():
    printed = handvox("bench", "--frames", 16).stdout
    assert all(
        words in printed
        for words in ("detector", "voxelize", "pose", "register", "in 16", "V2V-PoseNet", "times faster")
    )


def test_bench_times_a_users_own_frames(tmp_path):
    (tmp_path / "hand.png").write_bytes(encoded(staged_photo()))
    run = without(["torch"], "bench", tmp_path, "--frames", 1)
    assert all(words in run.stdout for words in ("color on cpu", "192x192", "finder")), run.stderr
    assert re.search(r"hands a frame\W+1\.00", run.stdout)


def without(modules, *arguments):
    script = f"import sys; sys.modules.update(dict.fromkeys({modules})); from handvox.cli.main import main; main()"
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)


def test_serving_needs_no_extra_and_training_names_its_own():
    extras = ["torch", "scipy", "onnx", "av", "rosbags"]
    assert lines(without(extras, "estimate", FRAME, "--mesh").stdout)[0]["hands"]
    for command, extra in ((["train"], "train"), (["export", "depth", "--out", "x"], "train")):
        run = without(extras, *command)
        assert (run.returncode, f".[{extra}]" in run.stderr) == (3, True)


def test_bench_needs_none_of_the_servers_libraries():
    run = without(["torch", "fastapi", "grpc", "orjson", "yaml", "natsort", "trimesh"], "bench", "--frames", 2)
    assert "No baseline" in run.stderr and "detector" in run.stdout, run.stderr
