"""`--out` and `--overlay` write the format that their extension names."""

import csv
import json
import shutil
import signal
import struct
import sys
from dataclasses import replace
from functools import reduce
from itertools import islice, pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from handvox import HandTracker, Result, read_frames, topology
from handvox.cli.main import main
from handvox.cli.saving import options_for, results_to
from handvox.demo import CLIP, FRAME
from handvox.errors import BadOptionError
from handvox.options import Options
from handvox.writers import arrays
from handvox.writers.clock import Clock
from support import encoded, lines, mean_mm

FORMATS = ["jsonl", "csv", "npz", "glb"]


@pytest.fixture
def estimate(monkeypatch, capsys):
    """The command in this process. Returns its exit code and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["handvox", "estimate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Five frames at 10 a second: an empty one, a hand, a broken file, and the hand twice more."""
    folder = tmp_path_factory.mktemp("clip")
    shutil.copy(CLIP / "camera.json", folder)
    (folder / "=0é.png").write_bytes(encoded(np.zeros((240, 320), np.uint16)))
    for name in ("a1", "a3", "a4"):
        shutil.copy(CLIP / f"0{name[1]}.png", folder / f"{name}.png")
    (folder / "a2.png").write_bytes(FRAME.read_bytes()[:2000])
    (folder / "timestamps.txt").write_text("".join(f"1700000000.{tenth}\n" for tenth in range(5)))
    return folder


def save(path, results, options=None, overwrite=False):
    options = options_for(path, options or Options())
    with results_to(path, overwrite, options, topology(options.axes)) as write:
        for result in results:
            write(result)


def result_of(*hands, **known):
    return Result(model="depth", space="camera", hands=list(hands), **known)


def leaves(value, path=()):
    """Each value of a hand's JSON, by its path."""
    if not isinstance(value, dict):
        return {path: value}
    return {key: leaf for name, item in value.items() for key, leaf in leaves(item, (*path, name)).items()}


def test_the_table_and_the_arrays_hold_all_that_the_json_does_and_keep_the_gaps(estimate, clip, tmp_path):
    flags = [clip, "--track", "--gestures", "--openxr", "--angles"]
    results = lines(estimate(*flags)[1].out)
    assert [estimate(*flags, "--out", tmp_path / name)[0] for name in ("a.CSV", "a.npz")] == [1, 1]
    rows = list(csv.DictReader((tmp_path / "a.CSV").read_text("utf-8").splitlines()))
    with np.load(tmp_path / "a.npz") as archive:
        stored = dict(archive)

    assert [(row["source"], row["frame"], row["side"], row["error_code"]) for row in rows] == [
        ("'=0é.png", "0", "", ""),
        ("a1.png", "1", "right", ""),
        ("a2.png", "2", "", "bad_frame"),
        ("a3.png", "3", "right", ""),
        ("a4.png", "4", "right", ""),
    ]
    assert (rows[0]["reason"], rows[0]["joints_wrist_x"]) == (results[0]["reason"], "")
    assert stored["source"].tolist() == [result["source"] for result in results]
    assert float(rows[4]["timestamp"]) == stored["timestamp"][4] == 1700000000.4
    assert stored["found"][:, 0].tolist() == [False, True, False, True, True]
    assert (stored["side"].tolist(), stored["id"][:, 0].tolist()) == (["right"], [-1, 0, -1, 0, 0])
    assert np.isnan(stored["joints"][[0, 2]]).all()

    (hand,) = results[4]["hands"]
    assert float(rows[4]["joints_index_tip_y"]) == hand["joints"][8][1]
    assert float(rows[4]["openxr_rotations_wrist_w"]) == hand["openxr"]["rotations"][1][3]
    values = leaves(hand)
    assert {("gestures", "pinching"), ("gestures", "palm_velocity"), ("angles", "index_pip", "spread")} < values.keys()
    del values["side",]
    for path, value in values.items():
        if path[0] == "angles":
            _, joint, angle = path
            assert float(rows[4][f"angles_{angle}_{joint}"]) == value
            assert stored[f"angles_{angle}"][4, 0, stored["angles_names"].tolist().index(joint)] == value
        else:
            name = "_".join(path)
            cells = [float(cell) for heading, cell in rows[4].items() if f"{heading}_".startswith(f"{name}_")]
            np.testing.assert_array_equal(cells, np.ravel(value))
            np.testing.assert_allclose(stored[name][4, 0], value, rtol=1e-6)


def test_arrays_hold_the_surfaces_however_many_blocks_they_take(tmp_path, estimator, depth, camera, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_BYTES", 30000)
    options = Options(mesh=True, cloud=True, cloud_points=50, occupancy=True)
    found = estimator.estimate(depth, camera, **vars(options))
    (hand,) = found.hands
    save(tmp_path / "a.npz", [result_of(), found, result_of(), result_of(), found], options)
    with np.load(tmp_path / "a.npz") as stored:
        assert stored["frame"].tolist() == [0, 1, 2, 3, 4]
        assert np.isnan(stored["vertices"][[0, 2, 3]]).all()
        np.testing.assert_array_equal(stored["faces_left"], topology().left.faces)
        for name in ("vertices", "cloud.points", "cloud.parts", "occupancy.values", "occupancy.grid_to_space"):
            expected = reduce(getattr, name.split("."), hand)
            np.testing.assert_array_equal(stored[name.replace(".", "_")][[1, 4], 0], [expected] * 2)


@given(st.lists(st.lists(st.integers(0, 5), unique=True, max_size=4), min_size=1, max_size=8), st.booleans())
def test_each_hand_has_a_slot_of_its_side_and_keeps_it_while_it_is_tracked(tmp_path_factory, hand, frames, tracked):
    path, sides = tmp_path_factory.getbasetemp() / "slots.npz", ("left", "right")
    hands = [replace(hand, side=sides[n % 2], score=n, id=n if tracked else None) for n in range(6)]
    save(path, [result_of(*(hands[n] for n in frame)) for frame in frames])
    with np.load(path) as stored:
        places = [{int(n): slot for slot, n in enumerate(scores) if n >= 0} for scores in stored["score"]]
        assert [sorted(place) for place in places] == [sorted(frame) for frame in frames]
        assert all(stored["side"][slot] == sides[n % 2] for place in places for n, slot in place.items())
        for odd, side in enumerate(sides):
            assert (stored["side"] == side).sum() == max(sum(n % 2 == odd for n in frame) for frame in frames)
    if tracked:
        assert all(before[n] == after[n] for before, after in pairwise(places) for n in before.keys() & after.keys())


@given(st.lists(st.none() | st.floats(-1e11, 1e11) | st.floats(0, 9), max_size=12))
def test_playing_time_starts_at_zero_and_rises_whatever_the_timestamps(timestamps):
    clock = Clock()
    times_s = [clock.tick(timestamp) for timestamp in [None, *timestamps]]
    assert times_s[0] == 0
    assert all(0.0009 < later - earlier < 5 for earlier, later in pairwise(times_s))


def test_playing_time_keeps_its_pace_over_refused_frames_and_a_second_recording():
    clock = Clock()
    times_s = [clock.tick(timestamp) for timestamp in (7, 7.01, None, 7.03, 7.5, 7.51, 0, 0.2)]
    np.testing.assert_allclose(times_s, [0, 0.01, 0.02, 0.03, 0.5, 0.51, 0.52, 0.72])


class Glb:
    """Plays a file as glTF's specification says."""

    def __init__(self, path):
        data = path.read_bytes()
        (length,) = struct.unpack_from("<I", data, 12)
        self.json, self._body = json.loads(data[20 : 20 + length]), data[28 + length :]
        self.nodes = self.json.get("nodes", [])
        self.parents = {child: index for index, node in enumerate(self.nodes) for child in node.get("children", [])}

    def array(self, index):
        accessor = self.json["accessors"][index]
        view = self.json["bufferViews"][accessor["bufferView"]]
        data = self._body[view["byteOffset"] :][: view["byteLength"]]
        return np.frombuffer(data, "<f4" if accessor["componentType"] == 5126 else "<u2").reshape(accessor["count"], -1)

    def channels(self):
        (animation,) = self.json["animations"]
        for channel in animation["channels"]:
            sampler = animation["samplers"][channel["sampler"]]
            yield channel["target"], self.array(sampler["input"])[:, 0], self.array(sampler["output"])

    def skinned(self, name, time_s):
        """The joints' positions and the mesh's vertices, at the time of a key."""
        poses = [{"translation": [0] * 3, "rotation": [0, 0, 0, 1], "scale": [1] * 3} | node for node in self.nodes]
        for target, times_s, values in self.channels():
            poses[target["node"]][target["path"]] = values[abs(times_s - time_s).argmin()]

        def matrix(index):
            own, pose = np.eye(4), poses[index]
            own[:3] = np.c_[Rotation.from_quat(pose["rotation"]).as_matrix() * pose["scale"], pose["translation"]]
            return matrix(self.parents[index]) @ own if index in self.parents else own

        (node,) = (node for node in self.nodes if node["name"] == name)
        skin, (primitive,) = self.json["skins"][node["skin"]], self.json["meshes"][node["mesh"]]["primitives"]
        joints, given = np.array([matrix(joint) for joint in skin["joints"]]), primitive["attributes"]
        moves = joints @ self.array(skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)
        rest, ids, weights = (self.array(given[key]) for key in ("POSITION", "JOINTS_0", "WEIGHTS_0"))
        vertices = np.einsum("vk,vkij,vj->vi", weights, moves[ids], np.c_[rest, np.ones(len(rest))])
        return joints[:, :3, 3], vertices[:, :3]


@pytest.mark.parametrize("axes", ["opencv", "openxr", "unity"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_the_animation_plays_the_estimated_skin_with_y_up_in_any_axes(tmp_path, estimator, side, axes):
    frames = [
        frame if side == "right" else replace(frame, depth=frame.depth[:, ::-1])
        for frame in islice(read_frames(CLIP), 0, 9, 4)
    ]
    tracker, twin = HandTracker(estimator), HandTracker(estimator)
    save(tmp_path / "a.glb", [tracker.track(frame, openxr=True, axes=axes) for frame in frames], Options(axes=axes))
    for frame in frames:
        (hand,) = twin.track(frame, openxr=True, mesh=True, axes="openxr").hands
        joints, vertices = Glb(tmp_path / "a.glb").skinned(f"{side}_hand", frame.timestamp)
        np.testing.assert_allclose(joints, hand.openxr.positions, atol=1e-5)
        nearest = np.linalg.norm(vertices[::9, None] - hand.vertices, axis=-1).argmin(1)
        assert mean_mm(vertices[::9], hand.vertices[nearest]) < 3


def test_the_animation_has_fingers_to_retarget_and_hides_the_hand_in_gaps(estimate, clip, tmp_path):
    estimate(clip, "--track", "--out", tmp_path / "a.glb")
    glb = Glb(tmp_path / "a.glb")
    chain = [[node["name"] for node in glb.nodes].index("right_index_tip")]
    while chain[-1] in glb.parents:
        chain.append(glb.parents[chain[-1]])
    bones = [f"right_index_{bone}" for bone in ("tip", "distal", "intermediate", "proximal", "metacarpal")]
    assert [glb.nodes[index]["name"] for index in chain] == [*bones, "right_wrist", "right_skeleton"]
    times_s = max((times_s for _, times_s, _ in glb.channels()), key=len)
    np.testing.assert_allclose(times_s, [0, 0.1, 0.2, 0.3, 0.4], atol=1e-5)
    joints, vertices = zip(*(glb.skinned("right_hand", time_s) for time_s in times_s), strict=True)
    assert [np.ptp(each, axis=0).max() > 1e-6 for each in vertices] == [False, True, False, True, True]
    np.testing.assert_allclose(vertices[0][0], joints[1][1], atol=1e-6)  # it waits where its wrist will be


def test_a_turning_hand_has_no_jumps_in_its_keys_and_a_second_hand_its_own_rig(tmp_path, hand):
    def turned(degrees):
        rotations = Rotation.from_euler("y", degrees, True) * Rotation.from_quat(hand.openxr.rotations)
        return replace(hand, openxr=replace(hand.openxr, rotations=rotations.as_quat(canonical=True)))

    save(tmp_path / "a.glb", [result_of(turned(degrees), hand) for degrees in range(0, 720, 30)])
    glb = Glb(tmp_path / "a.glb")
    assert [node["name"] for node in glb.nodes if "mesh" in node] == ["right_hand", "right2_hand"]
    assert max(abs(np.diff(keys, axis=0)).max() for to, _, keys in glb.channels() if to["path"] == "rotation") < 0.3


def test_a_run_without_hands_has_every_column_and_a_valid_empty_scene(tmp_path):
    for name in ("a.csv", "a.npz", "a.glb"):
        save(tmp_path / name, [result_of()] * 2, Options(gestures=True))
    assert '"gestures_palm_velocity_z"' in (tmp_path / "a.csv").read_text()
    with np.load(tmp_path / "a.npz") as stored:
        assert (stored["joints"].shape, stored["found"].any()) == ((2, 1, 21, 3), False)
    assert Glb(tmp_path / "a.glb").json.keys() == {"asset", "scene", "scenes"}


@pytest.mark.parametrize("extension", FORMATS)
def test_each_format_replaces_its_own_file_and_no_other(tmp_path, hand, depth, extension):
    path = tmp_path / f"a.{extension}"
    for _ in range(2):
        save(path, [result_of(hand)])
    np.savez(tmp_path / "depth.npz", depth=depth)
    for other in (b"source,x,y\n", (tmp_path / "depth.npz").read_bytes(), b"glTF" + bytes(200)):
        path.write_bytes(other)
        with pytest.raises(BadOptionError, match="--overwrite"):
            save(path, [result_of(hand)])
        assert path.read_bytes() == other
    save(path, [result_of(hand)], overwrite=True)
    assert path.read_bytes() != other


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("endless", [False, True])
def test_a_stopped_run_keeps_the_earlier_file_and_a_stopped_stream_is_whole(tmp_path, hand, extension, stop, endless):
    path, options = tmp_path / "out" / f"a.{extension}", Options(openxr=True)
    save(path, [result_of()], options)
    earlier = path.read_bytes()
    save(tmp_path / path.name, [result_of(hand)], options)
    with (
        pytest.raises((KeyboardInterrupt, SystemExit)),
        results_to(path, False, options, topology(), endless=endless) as write,
    ):
        write(result_of(hand))
        assert signal.getsignal(stop) != signal.SIG_DFL
        signal.raise_signal(stop)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [
        (tmp_path / path.name).read_bytes() if endless else earlier
    ]


def test_a_streams_table_can_be_followed(tmp_path, hand):
    with results_to(tmp_path / "a.csv", False, Options(), topology(), endless=True) as write:
        write(result_of(hand))
        assert len((tmp_path / "a.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--out", "a.parquet", "--overlay", "pictures"], ".jsonl, .csv, .npz or .glb, not .parquet"),
        (["--out", "a.csv", "--mesh"], "write an .npz"),
        (["--overlay", "a.gif"], "an .mp4 video, or pictures into a folder"),
        (["--out", "a.npz", "--overlay", "theirs.mp4"], "choose another --overlay"),
    ],
)
def test_a_refused_output_leaves_nothing_behind(estimate, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs.mp4").write_text("kept")
    code, printed = estimate(FRAME, *flags)
    assert (code, words in printed.err) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("theirs.mp4", "kept")]


def test_the_video_shows_the_overlays_at_their_times_and_replaces_only_its_own(estimate, clip, tmp_path):
    path = tmp_path / "a.mp4"
    estimate(clip, "--overlay", tmp_path)
    assert [estimate(source, "--overlay", path)[0] for source in (FRAME, clip, clip / "a2.png")] == [0, 1, 1]
    with av.open(path) as video:
        shown = {round(frame.time, 3): frame.to_ndarray(format="rgb24") for frame in video.decode()}
    assert [*shown] == [0, 0.1, 0.3, 0.4]
    for time_s, stem in ((0, "=0é"), (0.4, "a4")):
        with Image.open(tmp_path / f"{stem}_overlay.png") as picture:
            assert abs(shown[time_s] - np.asarray(picture.convert("RGB"), float)).mean() < 3

    path.write_bytes(path.read_bytes().replace(b"handvox", b"my edit"))
    assert [estimate(FRAME, "--overlay", path, *flags)[0] for flags in ([], ["--overwrite"])] == [2, 0]


def test_a_video_takes_odd_and_changing_sizes(estimate, tmp_path):
    for name, size in (("1.png", (301, 403)), ("2.png", (700, 90))):
        Image.new("RGB", size, "red").save(tmp_path / name)
    assert estimate(tmp_path, "--model", "color", "--overlay", tmp_path / "out/a.mp4")[0] == 0
    with av.open(tmp_path / "out/a.mp4") as video:
        first, second = (frame.to_ndarray(format="rgb24") for frame in video.decode())
    assert first.shape == second.shape == (806, 602, 3)
    np.testing.assert_allclose(
        [first[400, 300], second[400, 300], second[9, 9]], [(255, 0, 0)] * 2 + [(0, 0, 0)], atol=6
    )


@pytest.fixture
def rgbd(tmp_path):
    """A frame with a blue picture of half its size."""
    (tmp_path / "color").mkdir()
    shutil.copy(FRAME, tmp_path / "a.png")
    shutil.copy(FRAME.with_name("camera.json"), tmp_path)
    Image.new("RGB", (320, 240), "blue").save(tmp_path / "color/a.jpg")
    return tmp_path


@pytest.mark.parametrize(
    ("paths", "model"), [([FRAME], "depth"), (["color/a.jpg"], "color"), (["."], "rgbd"), ([FRAME, "."], "rgbd")]
)
def test_without_a_model_estimate_follows_its_sources(estimate, rgbd, paths, model):
    code, printed = estimate(*(rgbd / path for path in paths))
    assert (code, [result["model"] for result in lines(printed.out)]) == (0, [model] * len(paths))


@pytest.mark.parametrize(
    ("flags", "aligned", "on_color"), [([], True, True), (["--model", "depth"], True, False), ([], False, False)]
)
def test_overlays_are_on_the_colour_only_if_it_was_read_and_is_aligned(estimate, rgbd, hand, flags, aligned, on_color):
    if not aligned:
        own = {"fx": 200, "fy": 200, "cx": 160, "cy": 120, "width": 320, "height": 240}
        camera = json.loads((rgbd / "camera.json").read_text())
        (rgbd / "camera.json").write_text(json.dumps(camera | {"color": own | {"depth_to_color": np.eye(4).tolist()}}))
    assert estimate(rgbd, "--overlay", rgbd / "out", *flags)[0] == 0
    with Image.open(rgbd / "out/a_overlay.png") as picture:
        red, _, blue = np.moveaxis(np.asarray(picture.convert("RGB"), int), -1, 0)
    assert (np.median(blue - red) > 200) == on_color
    skin = np.argwhere((red > 90) & (red - blue > -20) & (red != blue))[:, ::-1] * 640 / picture.width
    np.testing.assert_allclose([skin.min(0), skin.max(0)], [hand.pixels.min(0), hand.pixels.max(0)], atol=25)


def test_arrays_that_were_saved_among_the_frames_are_not_read_as_one(estimate, rgbd):
    assert [estimate(rgbd, "--model", "depth", "--out", rgbd / "b.npz")[0] for _ in range(2)] == [0, 0]
