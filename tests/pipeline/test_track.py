import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handvox import Frame, HandTracker, read_frames
from handvox.demo import CLIP
from handvox.hand.skeleton import JOINT_PARENTS
from handvox_models.synthesis.clips import seen_from
from support import CAMERA, CENTRE_M, mean_mm, render, staged


def follow(estimator, scenes, smooth=True, poses=None, fps=30, **options):
    tracker = HandTracker(estimator, smooth=smooth)
    frames = (
        Frame(
            np.zeros((480, 640), "f4") if scene is None else render(scene, index), index / fps, poses and poses[index]
        )
        for index, scene in enumerate(scenes)
    )
    return [tracker.track(frame, CAMERA, **options) for frame in frames]


def joints_of(results):
    return np.array([result.hands[0].joints for result in results])


@pytest.mark.parametrize("phase", [0, 0.25, 0.75])
def test_a_still_hand_jitters_less_than_half_a_millimetre(estimator, phase):
    joints = joints_of(follow(estimator, [staged(phase=phase)] * 75))[25:]
    assert mean_mm(joints, joints.mean(0)) < 0.5


def test_a_still_hand_stays_put_in_world_space_while_the_camera_turns(estimator):
    scene, poses = staged(), []
    for degrees in [-25] * 15 + list(-25 + np.arange(11) * 100 / 30) + list(25 / 3 - np.arange(11) * 100 / 30):
        poses.append(np.eye(4))
        poses[-1][:3, :3] = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    results = follow(estimator, [seen_from(scene, pose) for pose in poses], poses=poses)
    joints = joints_of(results)
    assert {(result.space, result.hands[0].id) for result in results} == {("world", 0)}
    assert max(mean_mm(each, joints[14]) for each in joints[15:]) < 3


@pytest.mark.parametrize(("speed", "fps"), [(0.04, 30), (0.5, 30), (0.3, 90)])
def test_a_moving_hand_lags_less_than_one_frame(estimator, speed, fps):
    step_m = np.array([speed / fps, 0, 0])
    scenes = [staged(CENTRE_M + (index - 9) * step_m) for index in range(fps * 2 // 3)]
    smooth, raw = (follow(estimator, scenes, smooth, fps=fps, gestures=True)[fps // 3 :] for smooth in (True, False))
    assert (joints_of(raw) - joints_of(smooth))[..., 0].mean() < speed / 30
    np.testing.assert_allclose(np.mean([r.hands[0].gestures.palm_velocity for r in smooth], 0), step_m * fps, atol=0.03)


def test_the_smoothed_mesh_stays_on_its_joints_while_fingers_move(estimator):
    tracker = HandTracker(estimator, smooth=True)
    hands = [tracker.track(frame, mesh=True).hands[0] for frame in read_frames(CLIP)]
    tips = [np.linalg.norm(hand.joints[4::4, None] - hand.vertices, axis=-1).min(1).max() for hand in hands]
    assert max(tips) < 0.008
    assert {(hand.id, hand.side) for hand in hands} == {(0, "right")}


def test_two_hands_keep_their_ids_and_sides_as_they_pass(estimator):
    xs = np.linspace(0, 0.28, 20)
    scenes = [staged((x - 0.14, -0.1, 0.5), left_centre_m=np.array([0.14 - x, 0.1, 0.56])) for x in xs]
    seen = [{(hand.id, hand.side) for hand in result.hands} for result in follow(estimator, scenes)]
    assert len(seen[0]) == len(seen[-1]) == len(set().union(*seen)) == 2


def test_a_second_hand_is_picked_up(estimator):
    results = follow(estimator, [staged()] * 3 + [staged(left_centre_m=np.array([0.17, 0.02, 0.52]))] * 10)
    assert [(hand.id, hand.side) for hand in results[-1].hands] == [(0, "right"), (1, "left")]


def test_gaps_stay_gaps_and_the_hand_is_back_at_once_with_its_id(estimator):
    elsewhere = staged((0.08, 0.03, 0.5))
    results = follow(estimator, [staged()] * 3 + [None] * 4 + [elsewhere] * 2, smooth=False)
    assert [[hand.id for hand in result.hands] for result in results] == [[0]] * 3 + [[]] * 4 + [[0]] * 2
    assert [result.frame for result in results] == list(range(9))
    assert mean_mm(results[7].hands[0].joints, elsewhere.hands[0].joints_m) < 7


def test_the_other_hand_in_the_same_place_is_another_hand(estimator):
    scene = staged((0, 0, 0.46))
    results = follow(estimator, [scene] * 12 + [scene.mirrored()] * 8)
    assert [(hand.id, hand.side) for hand in results[-1].hands] == [(1, "left")]


def test_a_clock_that_restarts_or_stalls_does_no_harm(estimator, depth, camera, hand):
    tracker = HandTracker(estimator, smooth=True)
    for timestamp in (5.0, 5.03, 5.03, 0.0, None, 1e9):
        (found,) = tracker.track(Frame(depth, timestamp), camera).hands
        assert mean_mm(found.joints, hand.joints) < 2


def test_a_real_clip_keeps_one_id_and_one_side(real_data, estimator):
    tracker = HandTracker(estimator)
    results = [tracker.track(frame) for frame in read_frames(real_data / "real/kinect2", fps=15)]
    assert {(hand.id, hand.side) for result in results for hand in result.hands} == {(0, "left")}
    assert np.mean([bool(result.hands) for result in results]) > 0.98


def test_bones_keep_their_lengths_while_the_fingers_move(estimator):
    def spread_mm(results):
        joints = joints_of(results)[20:]
        return np.linalg.norm(joints[:, 1:] - joints[:, JOINT_PARENTS[1:]], axis=-1).std(0).mean() * 1000

    tracker, frames = HandTracker(estimator), list(read_frames(CLIP))
    assert spread_mm(map(tracker.track, frames)) < min(0.3, spread_mm(map(estimator.estimate, frames)) / 3)
