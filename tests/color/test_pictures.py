import io
import json
import shutil
import zlib

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree
from websockets.sync.client import connect

import trees
from handvox import HandTracker, read_frames
from handvox.errors import BadFrameError, BadOptionError, TooLargeError
from handvox.frames.picture import decode_picture
from handvox.hand.cloud import PART_COLOURS
from handvox.hand.layout import own_layout
from handvox.modalities.color_crop import cropped, square
from handvox_models.evaluation.synthetic import score
from handvox_models.synthesis.backgrounds import random_background
from handvox_models.synthesis.photos import staged_photo
from support import Server, encoded, handvox, lines, mean_mm


@pytest.fixture(scope="module")
def picture():
    return staged_photo()


@pytest.fixture(scope="module")
def seen(color, picture):
    (hand,) = color.estimate(picture, cloud=True, mesh=True, openxr=True, gestures=True).hands
    return hand


@pytest.mark.parametrize("left", [False, True])
def test_a_hand_comes_about_its_wrist_at_the_templates_size(color, left):
    for picture, truth in trees.pictures(left=left):
        result = color.estimate(picture, box=(60, 20, 260, 220))
        (hand,) = result.hands
        assert (result.space, hand.side, hand.joints[0].tolist()) == ("wrist", "left" if left else "right", [0, 0, 0])
        assert own_layout().size(hand.joints) == pytest.approx(1, abs=1e-4)
        assert mean_mm(hand.joints * 0.96, truth.joints_m - truth.wrist_m) < 18
        assert np.linalg.norm(hand.pixels - trees.PICTURE.project(truth.joints_m), axis=1).mean() < 5


def test_unseen_synthetic_pictures(color):
    scores = score(color, 60)
    assert scores["found_%"] > 90
    assert scores["aligned_joints_mm"] < 15


def test_a_picture_without_a_hand_gives_none(color):
    rng = np.random.default_rng(5)
    results = [color.estimate(each) for each in (np.zeros((1, 1), "u1"), *(random_background(rng) for _ in range(20)))]
    assert {(len(result.hands), result.reason[:13]) for result in results} == {(0, "no hand found")}


def assert_parts_lie_on_their_fingers(hand):
    fingers = [
        KDTree(np.linspace(joints[:3], joints[1:], 9).reshape(-1, 3)) for joints in hand.joints[1:].reshape(5, 4, 3)
    ]
    distances_m, parts = np.array([finger.query(hand.cloud.points)[0] for finger in fingers]), hand.cloud.parts
    assert distances_m[parts - 1, np.arange(len(parts))][parts > 0].mean() < 0.013
    assert [1 + distances_m[:, parts == part].mean(1).argmin() for part in range(1, 6)] == [1, 2, 3, 4, 5]
    assert set(hand.cloud.parts) == set(range(6))
    assert 0.35 < (hand.cloud.parts == 0).mean() < 0.6


@pytest.mark.parametrize("count", [32, 1024, 5000])
def test_clouds_of_colour_and_depth_have_the_points_and_parts_asked_for(
    color, picture, estimator, depth, camera, count
):
    for result in (
        color.estimate(picture, cloud=True, cloud_points=count, mesh=True),
        estimator.estimate(depth, camera, cloud=True, cloud_points=count, mesh=True),
    ):
        (hand,) = result.hands
        assert len(np.unique(hand.cloud.points, axis=0)) == len(hand.cloud.parts) == count
        assert KDTree(hand.vertices).query(hand.cloud.points)[0].mean() < 0.006
        assert_parts_lie_on_their_fingers(hand)
        if count == 5000:
            assert KDTree(hand.cloud.points).query(hand.vertices)[0].mean() < 0.005
    assert estimator.estimate(depth, camera, cloud=True).hands[0].vertices is None


def with_orientation(picture, tag):
    """Stored so that a reader who obeys the tag sees `picture`."""
    exif, undo = Image.Exif(), {3: "ROTATE_180", 6: "ROTATE_90", 8: "ROTATE_270", 2: "FLIP_LEFT_RIGHT"}
    exif[0x112] = tag
    return encoded(
        np.asarray(Image.fromarray(picture).transpose(Image.Transpose[undo[tag]])), "JPEG", quality=95, exif=exif
    )


def converted(picture, mode, kind="PNG"):
    Image.fromarray(picture).convert(mode).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("save", "most_px"),
    [
        *((lambda picture, tag=tag: with_orientation(picture, tag), 1.5) for tag in (2, 3, 6, 8)),
        (lambda picture: converted(picture, "RGBA"), 0),
        (lambda picture: encoded(picture, "JPEG", progressive=True), 2),
        (lambda picture: converted(picture, "CMYK", "JPEG"), 2),
        (lambda picture: converted(picture, "P"), 3),
        (lambda picture: converted(picture, "L"), 5),
        (lambda picture: converted(picture, "LA"), 5),
    ],
)
def test_files_as_cameras_save_them(color, picture, seen, save, most_px):
    (hand,) = color.estimate(decode_picture(save(picture))).hands
    assert hand.side == "right"
    assert np.linalg.norm(hand.pixels - seen.pixels, axis=1).mean() <= most_px


def test_hidden_colours_and_size_do_not_matter(color, picture, seen):
    background = (picture == picture[0, 0]).all(-1)
    noise = np.random.default_rng(0).integers(256, size=picture.shape, dtype="u1")
    cut_out = np.dstack([np.where(background[..., None], noise, picture), 255 * ~background]).astype("u1")
    assert np.linalg.norm(color.estimate(cut_out).hands[0].pixels - seen.pixels, axis=1).mean() < 3
    large = np.asarray(ImageOps.scale(Image.fromarray(picture), 16))
    assert np.linalg.norm((color.estimate(large).hands[0].pixels + 0.5) / 16 - 0.5 - seen.pixels, axis=1).mean() < 2


def test_what_is_no_picture_is_refused(color, estimator, picture, depth, camera):
    header = (
        encoded(picture)[:12]
        + (chunk := b"IHDR" + (9000).to_bytes(4) * 2 + bytes([8, 2, 0, 0, 0]))
        + zlib.crc32(chunk).to_bytes(4)
    )
    with pytest.raises(TooLargeError, match="64 million"):
        decode_picture(header + encoded(picture)[33:])
    for data, message in (
        (encoded(depth), "depth model"),
        (encoded(picture, "JPEG")[:900], "truncated"),
        (b"hand", "not a JPEG, PNG"),
    ):
        with pytest.raises(BadFrameError, match=message):
            decode_picture(data)
    with pytest.raises(BadFrameError, match="depth model"):
        color.estimate(depth)
    with pytest.raises(BadFrameError, match="color model"):
        estimator.estimate(picture, camera)
    for options in ({"occupancy": True}, {"cloud_points": 10**6}, {"cloud_points": 64.5}, {"box": (500, 0, 600, 9)}):
        with pytest.raises(BadOptionError):
            color.estimate(picture, **options)


@given(st.integers(0, 10**6))
def test_the_crop_is_bilinear_sampling_and_black_outside(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 9, 40], 2)
    pixels = rng.integers(256, size=(*size, 3), dtype="u1")
    cube = square(np.append(rng.random(2) * size[::-1], 0), rng.uniform(2, 40), rng.normal(size=3), seed % 2)
    y, x = (np.indices((16, 16)) + 0.5) / 8 - 1
    at = np.moveaxis(cube.to_camera(np.stack([x, y, 0 * x], -1)), -1, 0)[1::-1]
    inside = ((at >= -0.5) & (at < size[:, None, None] - 0.5)).all(0)
    expected = [map_coordinates(each / 255, at, order=1, mode="nearest") * inside for each in pixels.transpose(2, 0, 1)]
    np.testing.assert_allclose(cropped(pixels, cube, 16), expected, atol=1e-5)


@given(st.integers(0, 10**6))
def test_a_shrinking_crop_is_a_mean_of_nearest_pixels_and_black_outside(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(256, size=(40, 50, 3), dtype="u1")
    cube = square(np.append(rng.uniform(0, 45, 2), 0), rng.uniform(25, 90), rng.normal(size=3), seed % 2)
    y, x = (np.indices((24, 24)) + 0.5) / 12 - 1
    at = np.moveaxis(cube.to_camera(np.stack([x, y, 0 * x], -1)), -1, 0)[1::-1]
    taps = [map_coordinates(each / 255, at, order=0, mode="grid-constant") for each in np.moveaxis(pixels, -1, 0)]
    np.testing.assert_allclose(cropped(pixels, cube, 8), np.reshape(taps, (3, 8, 3, 8, 3)).mean((2, 4)), atol=1e-5)


def test_a_pictures_cloud_is_smoothed_with_its_joints(color, picture):
    def jitters_mm(smooth):
        tracker, rng = HandTracker(color, smooth=smooth), np.random.default_rng(0)
        noisy = ((picture + rng.normal(0, 6, picture.shape)).clip(0, 255).astype("u1") for _ in range(16))
        hands = [tracker.track(each, cloud=True).hands[0] for each in noisy][6:]
        return np.array(
            [mean_mm(each[1:], each[:-1]) for each in zip(*((h.joints, h.cloud.points) for h in hands), strict=True)]
        )

    assert (jitters_mm(True) < 0.8 * jitters_mm(False)).all()


def test_a_stream_follows_the_hand_out_of_its_box_and_keeps_its_id(color, picture, seen):
    tracker, wide = HandTracker(color, smooth=True), np.pad(picture, ((0, 0), (0, 400), (0, 0)), "edge")
    hands = [tracker.track(np.roll(wide, 12 * step, 1), box=(0, 0, 191, 191)).hands for step in range(25)]
    assert {(hand.id, hand.side) for (hand,) in hands} == {(0, "right")}
    assert np.linalg.norm(hands[-1][0].pixels - (288, 0) - seen.pixels, axis=1).mean() < 4
    assert tracker.track(0 * wide).hands == []
    assert tracker.track(picture[:, ::-1]).hands[0].id == 1


def test_every_interface_gives_the_same_answer(server, client, picture, seen, tmp_path):
    png = encoded(picture)
    (tmp_path / "hand.png").write_bytes(png)
    done = handvox("estimate", tmp_path, "--model", "color", "--cloud", "--save-cloud", tmp_path, "--overlay", tmp_path)
    with connect(f"{server.ws}/v1/track?model=color&cloud=true", proxy=None) as socket:
        socket.send(png)
        answers = [*lines(done.stdout), json.loads(socket.recv())]
    answers.append(server.http.post("/v1/estimate?model=color&cloud=true", content=png).json())
    answers.append(
        server.http.post("/v1/estimate?model=color&cloud=true&width=192&height=192", content=picture.tobytes()).json()
    )
    assert [(answer["model"], answer["space"]) for answer in answers] == [("color", "wrist")] * 4
    clouds = [(answer["hands"][0]["cloud"]["points"], answer["hands"][0]["cloud"]["parts"]) for answer in answers]
    for result in (
        client.estimate(picture, model="color", cloud=True),
        next(client.track([picture], model="color", cloud=True)),
    ):
        clouds.append((result.hands[0].cloud.points, result.hands[0].cloud.parts))
    saved = trimesh.load(tmp_path / "hand_0_right_cloud.ply")
    clouds.append((saved.vertices, [PART_COLOURS.index(tuple(colour[:3])) for colour in saved.colors.tolist()]))
    for points, parts in clouds:
        assert mean_mm(points, seen.cloud.points) < 0.01
        assert list(parts) == seen.cloud.parts.tolist()
    assert (tmp_path / "hand_overlay.png").is_file()
    assert len(lines(handvox("stream", tmp_path, "--model", "color", "--server", server.grpc).stdout)) == 1
    with pytest.raises(BadFrameError, match="depth model"):
        client.estimate(np.ones((9, 9), "u2"), model="color")


def test_stream_asks_the_server_what_its_model_reads(picture, color, tmp_path):
    (tmp_path / "hand.png").write_bytes(encoded(picture))
    with Server(tmp_path, "--model", shutil.copytree(color.bundle.folder, tmp_path / "mine")) as server:
        (result,) = lines(handvox("stream", tmp_path, "--server", server.grpc).stdout)
    assert (result["model"], result["hands"][0]["side"]) == ("mine", "right")


def test_real_photos(real_data, color):
    folder = real_data / "real/color_digits"
    truth, right = json.loads((folder / "truth.json").read_text())["frames"], []
    for frame in read_frames(folder, pictures=True):
        reaches = [np.linalg.norm(hand.joints, axis=1) for hand in color.estimate(frame).hands]
        right.append(
            [(reach[8::4] > 1.45 * reach[5::4]).tolist() for reach in reaches] == [truth[frame.source][0]["extended"]]
        )
    assert np.mean(right) > 0.85
