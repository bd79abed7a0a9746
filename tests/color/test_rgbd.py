from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import minimum_filter, uniform_filter

import trees
from handvox import ColorCamera, Frame, HandEstimator, HandTracker, read_frames
from handvox.errors import BadFrameError, BadOptionError
from handvox.options import Options
from handvox_models.evaluation.scores import evaluate
from handvox_models.evaluation.synthetic import held_out
from handvox_models.stages import read_hand
from handvox_models.synthesis.backgrounds import random_background
from handvox_models.synthesis.clips import PINHOLE, seen_from
from support import CAMERA, mean_mm, render, staged


def picture_of(scene, pinhole=PINHOLE, size=(640, 480)):
    return trees.picture_of(replace(scene, meshes=scene.meshes[:2]), pinhole, size)


@pytest.fixture(scope="module")
def scene():
    return staged((0, 0, 0.5), 0.25)


@pytest.fixture(scope="module")
def frame(scene):
    return Frame(render(scene), camera=CAMERA, color=picture_of(scene))


@pytest.fixture(scope="module")
def melted(frame):
    """As coarse stereo sees it: a lump with no fingers."""
    depth = np.where(frame.depth > 0, frame.depth, 1.6).clip(max=0.62)
    return replace(frame, depth=uniform_filter(minimum_filter(depth, 25), 21))


def test_it_gives_a_metric_mesh(rgbd, frame, scene):
    result = rgbd.estimate(frame.depth, CAMERA, color=frame.color, mesh=True)
    (hand,) = result.hands
    assert (result.model, result.space, hand.side) == ("rgbd", "camera", "right")
    assert mean_mm(hand.joints, scene.hands[0].joints_m) < 5
    assert mean_mm(hand.vertices, scene.hands[0].vertices_m()) < 5


@pytest.mark.parametrize("grey", [None, 0, 6, 128, 255])
def test_no_picture_or_a_blank_one_gives_depths_answer(rgbd, estimator, frame, grey):
    noise = np.random.default_rng(0).integers(-2, 3, frame.color.shape)
    blank = None if grey is None else (grey + noise).clip(0, 255).astype("u1")
    (hand,), (alone,) = (model.estimate(replace(frame, color=blank), mesh=True).hands for model in (rgbd, estimator))
    assert (hand.score, hand.vertices.tolist()) == (alone.score, alone.vertices.tolist())


def test_a_glove_or_a_picture_of_something_else_loses_no_sure_hand(rgbd, frame, scene):
    rng = np.random.default_rng(0)
    others = [np.kron(random_background(rng)[:120, :160], np.ones((4, 4, 1), "u1")) for _ in range(8)]
    for picture in (frame.color[..., ::-1], 255 - frame.color, *others):
        (hand,) = rgbd.estimate(replace(frame, color=picture)).hands
        assert mean_mm(hand.joints, scene.hands[0].joints_m) < 6


def test_colour_gives_the_fingers_that_depth_has_lost(rgbd, estimator, melted, scene):
    truth_m, (hand,) = scene.hands[0].joints_m, rgbd.estimate(melted).hands
    assert mean_mm(hand.joints[:, :2], truth_m[:, :2]) < 8
    assert all(
        mean_mm(each.joints, truth_m) > mean_mm(hand.joints, truth_m) for each in estimator.estimate(melted).hands
    )


@pytest.mark.parametrize("wall_m", [0, 0.5, 1.5])
def test_a_poster_of_a_hand_is_no_hand(rgbd, frame, wall_m):
    assert rgbd.estimate(replace(frame, depth=np.full_like(frame.depth, wall_m))).hands == []


def test_the_picture_of_a_hand_does_not_vouch_for_what_is_behind_or_before_it(rgbd, frame, scene):
    batch, joints_m = rgbd.batch([rgbd.modality.job(frame, None, Options(), 1)]), scene.hands[0].joints_m
    at_it, behind, before = (read_hand(batch, joints_m + (0, 0, z), True).color_logit[0] for z in (0, 0.2, -0.2))
    assert at_it > 1
    assert behind == before == 0


def test_a_colour_camera_beside_the_depth_gives_what_an_aligned_one_does(rgbd, melted, scene):
    color_to_depth, pinhole = np.eye(4), replace(PINHOLE, fx=700, fy=700, cx=639.5, cy=359.5)
    color_to_depth[0, 3] = 0.05
    own = ColorCamera(*pinhole.values, 1280, 720, np.linalg.inv(color_to_depth))
    picture = picture_of(seen_from(scene, color_to_depth), pinhole, (1280, 720))
    (aligned,) = rgbd.estimate(melted).hands
    for other in (
        replace(melted, camera=replace(CAMERA, color=own), color=picture),
        replace(melted, color=melted.color.repeat(2, 0).repeat(2, 1)),
    ):
        assert mean_mm(rgbd.estimate(other).hands[0].joints[:, :2], aligned.joints[:, :2]) < 4
    with pytest.raises(BadFrameError, match="not aligned"):
        rgbd.estimate(replace(melted, color=picture))


def test_a_stream_keeps_its_hand_when_the_light_goes_out(rgbd, frame):
    tracker = HandTracker(rgbd)
    pictures = [frame.color] * 3 + [0 * frame.color] * 9 + [None, frame.color]
    assert [[hand.id for hand in tracker.track(frame.depth, CAMERA, color=p).hands] for p in pictures] == [[0]] * 14


def test_it_shares_the_loaded_weights_and_pairs_only_depth_with_colour(rgbd, estimator, color):
    assert rgbd.backend.parts == (estimator.backend, color.backend)
    assert HandEstimator(f"{estimator.bundle.folder}+color", threads=1).backend.parts == rgbd.backend.parts
    with pytest.raises(BadOptionError, match="a pair is a depth model"):
        HandEstimator("color+depth")


def test_it_is_no_worse_than_depth_on_rendered_scenes(rgbd, estimator):
    examples = [*held_out(40, "scenes", with_color=True).spaced()]
    data = replace(held_out(40, "scenes"), read=examples.__getitem__)
    alone, both = (evaluate(model, data).summary() for model in (estimator, rgbd))
    assert both["extra_%"] <= alone["extra_%"]
    assert both["found_%"] >= alone["found_%"]
    assert both["pck_10_mm_%"] >= alone["pck_10_mm_%"]


def test_real_frames(real_data, rgbd):
    for frame in [*read_frames(real_data / "real/grasp", color=True)][::6]:
        assert [hand.side for hand in rgbd.estimate(frame).hands] == ["right"]


def test_real_fists_from_behind_keep_a_grown_hands_size(real_data, rgbd):
    """Their fingers are hidden, so both networks draw the joints inward."""
    frames = [*read_frames(real_data / "real/manipulation/laptop_1", color=True)][:5]
    sizes = [rgbd.config.layout.size(hand.joints) for frame in frames for hand in rgbd.estimate(frame).hands]
    assert len(sizes) >= 8
    assert min(sizes) > 0.75
