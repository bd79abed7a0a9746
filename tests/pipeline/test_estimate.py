import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from handvox import Camera, HandEstimator
from handvox.bundles.bundle import SHIPPED
from handvox.errors import BadBundleError, BadCameraError, BadOptionError, UnavailableError
from handvox_models.synthesis.clips import staged_scene
from handvox_models.synthesis.poses import random_angles, vocabulary_angles
from support import CAMERA, INTRINSICS, mean_mm, render, staged


def test_two_hands_each_get_their_side_joints_and_mesh(estimator):
    scene = staged(phase=0.25, left_centre_m=np.array([0.17, 0.02, 0.52]))
    found = {hand.side: hand for hand in estimator.estimate(render(scene), CAMERA, mesh=True).hands}
    for side, truth in zip(("right", "left"), scene.hands, strict=True):
        assert mean_mm(found[side].joints, truth.joints_m) < 7
        assert mean_mm(found[side].vertices, truth.vertices_m()) < 7
        np.testing.assert_allclose(found[side].pixels, scene.pinhole.project(found[side].joints), atol=0.01)


def test_a_box_chooses_the_hand_and_a_side_overrules_the_network(estimator):
    depth = render(staged(left_centre_m=np.array([0.17, 0.02, 0.52])))
    assert [hand.side for hand in estimator.estimate(depth, CAMERA, box=(370, 130, 600, 380)).hands] == ["left"]
    assert estimator.estimate(depth, CAMERA, box=(0, 0, 60, 60)).hands == []
    assert {hand.side for hand in estimator.estimate(depth, CAMERA, side="left").hands} == {"left"}


def test_joints_are_the_same_whatever_else_is_asked_for(estimator, depth, camera, hand):
    (plain,) = estimator.estimate(depth, camera).hands
    np.testing.assert_array_equal(plain.joints, hand.joints)
    assert plain.vertices is plain.openxr is plain.gestures is plain.occupancy is None
    unregistered = estimator.estimate(depth, camera, mesh=True, registration="none").hands[0]
    assert 0 < mean_mm(unregistered.vertices, hand.vertices) < 5


@pytest.mark.parametrize(
    ("convert", "unit"),
    [
        (lambda d: d / 1000, None),
        (lambda d: np.where(d > 0, d / 1000, np.nan).astype("f4"), None),
        (lambda d: np.where(d > 0, d / 1000, np.inf), None),
        (lambda d: np.where(d > 0, d, 65535).astype(">u2"), None),
        (lambda d: np.where(d > 0, d, -1 * np.ones(1, "i4")), None),
        (lambda d: np.asfortranarray(d * 8), 0.000125),
        (lambda d: d.astype("f4"), 0.001),
    ],
)
def test_every_way_to_store_a_frame_gives_its_hand(estimator, depth, hand, convert, unit):
    (found,) = estimator.estimate(convert(depth), Camera(**INTRINSICS, depth_unit=unit)).hands
    assert mean_mm(found.joints, hand.joints) < 0.1


def test_a_crop_that_says_so_gives_the_same_hand(estimator, depth, hand):
    camera = Camera(476, 476, 319.5 - 100, 239.5 - 20, cropped=True)
    assert mean_mm(estimator.estimate(depth[20:400, 100:350], camera).hands[0].joints, hand.joints) < 2


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (np.zeros_like, "no readings"),
        (lambda d: d * 8, r"nearest reading is 3.* m, past max_distance \(1.8 m\); come nearer, .* depth_unit"),
        (lambda d: d // 100, "farthest reading .* check depth_unit"),
        (lambda d: np.full_like(d, 700), "no hand found"),
    ],
)
def test_no_hand_is_a_success_with_a_reason(estimator, depth, camera, make, reason):
    result = estimator.estimate(make(depth), camera)
    assert result.hands == []
    assert re.search(reason, result.reason)


def test_the_occupancy_holds_the_joints_and_a_hands_volume(hand):
    to_grid = np.linalg.inv(hand.occupancy.grid_to_space)
    i, j, k = np.rint(hand.joints @ to_grid[:3, :3].T + to_grid[:3, 3]).astype(int).T
    assert (hand.occupancy.values[k, j, i] > 127).mean() > 0.8
    assert 250 < (hand.occupancy.values > 127).sum() * abs(np.linalg.det(hand.occupancy.grid_to_space)) * 1e6 < 600


def test_gestures_tell_an_open_hand_from_a_pinch_and_a_fist(estimator):
    def gestures(angles):
        scene = staged_scene(angles, np.array([-0.1, 0, 0.46]))
        return estimator.estimate(render(scene), CAMERA, gestures=True).hands[0].gestures, scene.hands[0]

    (flat, truth), (pinch, pinching), (fist, _) = (
        gestures(vocabulary_angles("||||", "out", 1)),
        gestures(random_angles(np.random.default_rng(0), [("o|||", 8, 1, 1)])),
        gestures(vocabulary_angles("ffff", "up", 0)),
    )
    skin_gap_m = np.linalg.norm(pinching.joints_m[4] - pinching.joints_m[8]) - 0.009
    assert pinch.pinch_distance == pytest.approx(skin_gap_m, abs=0.008)
    assert pinch.pinch_strength == pytest.approx(min((0.06 - pinch.pinch_distance) / 0.052, 1), abs=0.001)
    assert flat.pinch_strength == 0 < 0.6 < pinch.pinch_strength
    assert flat.grab_strength < 0.1 < 0.8 < fist.grab_strength
    assert flat.palm_normal @ truth.palm_axes[:, 2] > 0.98
    assert flat.palm_velocity is None


def test_many_threads_get_the_same_answer(estimator, depth, camera, hand):
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(lambda _: estimator.estimate(depth, camera, mesh=True), range(24)):
            np.testing.assert_array_equal(result.hands[0].vertices, hand.vertices)


@pytest.mark.parametrize(
    "options",
    [
        {"meshes": True},
        {"side": "both"},
        {"axes": "ros"},
        {"box": (5, 5, 1, 1)},
        {"box": (700, 0, 800, 9)},
        {"model": "x"},
    ],
)
def test_unknown_options_and_values_are_refused(estimator, depth, camera, options):
    with pytest.raises(BadOptionError):
        estimator.estimate(depth, camera, **options)


def test_missing_intrinsics_models_and_backends_are_refused(estimator, depth):
    with pytest.raises(BadCameraError, match="intrinsics"):
        estimator.estimate(depth)
    with pytest.raises(BadOptionError, match="depth"):
        HandEstimator("no-such-model")
    with pytest.raises(UnavailableError, match="tensorrt"):
        HandEstimator(backend="tensorrt")


def test_an_altered_or_newer_bundle_is_refused(tmp_path):
    folder = shutil.copytree(SHIPPED / "depth", tmp_path / "copy")
    (folder / "register.onnx").write_bytes((folder / "register.onnx").read_bytes()[:-1] + b"?")
    with pytest.raises(BadBundleError, match=r"register\.onnx"):
        HandEstimator(folder)
    (folder / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(BadBundleError, match="upgrade"):
        HandEstimator(folder)
