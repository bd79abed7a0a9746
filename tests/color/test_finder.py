import numpy as np
import pytest
from PIL import Image

from handvox import HandTracker, read_frames
from handvox.modalities.color_finder import find_in_pictures
from handvox.options import Options
from handvox.pipeline.accept import new_hands
from handvox.pipeline.poses import Proposals
from handvox.pipeline.stages import find_hands
from handvox_models.synthesis.photos import staged_photo


@pytest.fixture(scope="module")
def crop():
    return staged_photo()


@pytest.fixture(scope="module")
def joints(color, crop):
    """From 0 to 1 across the crop, in which the hand is about 0.6 long."""
    return (color.estimate(crop, box=(0, 0, 191, 191)).hands[0].pixels + 0.5) / 192


def scene_of(crop, size, *places):
    """Each place is a left, a top, a side, and whether the hand is mirrored."""
    picture = Image.new("RGB", size, tuple(crop[0, 0].tolist()))
    for left, top, side, mirrored in places:
        picture.paste(Image.fromarray(crop[:, ::-1] if mirrored else crop).resize((side, side)), (left, top))
    return np.asarray(picture)


def assert_at(hand, joints, left, top, side, mirrored):
    expected = (abs(joints - (1, 0)) if mirrored else joints) * side + (left, top) - 0.5
    assert hand.side == ("left" if mirrored else "right")
    assert np.linalg.norm(hand.pixels - expected, axis=1).mean() < 0.03 * side


@pytest.mark.parametrize(
    ("size", "place"),
    [
        ((1280, 720), (900, 620, 100, False)),  # a twentieth of the width
        ((640, 480), (20, 280, 200, True)),
        ((720, 1280), (300, 980, 300, False)),
        ((4000, 3000), (2500, 2000, 1000, False)),
        ((300, 300), (-50, -50, 400, False)),  # all of it
    ],
)
def test_a_hand_of_any_size_is_found_anywhere(color, crop, joints, size, place):
    (hand,) = color.estimate(scene_of(crop, size, place)).hands
    assert_at(hand, joints, *place)


def test_the_finder_is_as_sure_of_a_hand_in_a_dim_picture(color, crop):
    picture = scene_of(crop, (640, 480), (20, 280, 140, True)) // 2 * 2
    bright, dim = (own[0] for own in find_in_pictures(color.backend, "", [picture, picture // 2], 0, [1, 1]))
    assert dim[1] == pytest.approx(bright[1], abs=0.01)
    np.testing.assert_allclose(dim[0], bright[0], rtol=0.01)


def test_several_hands_and_a_box_around_one(color, crop, joints):
    places = (0, 240, 240, False), (260, 330, 150, True), (430, 280, 200, False)
    picture = scene_of(crop, (640, 480), *places)
    for hand, place in zip(sorted(color.estimate(picture).hands, key=lambda h: h.pixels[0, 0]), places, strict=True):
        assert_at(hand, joints, *place)
    assert len(color.estimate(picture, max_hands=2).hands) == 2
    (boxed,) = color.estimate(picture, box=(260, 330, 410, 480)).hands
    assert_at(boxed, joints, *places[1])


def test_a_stream_keeps_two_hands_apart_and_finds_one_that_enters(color, crop, joints):
    tracker = HandTracker(color)
    for step in range(14):
        places = [(4 * step, 280, 200, False), (440 - 4 * step, 280, 200, True)][: 1 + (step >= 3)]
        hands = tracker.track(scene_of(crop, (640, 480), *places)).hands
        assert hands[0].id == 0
    assert [hand.id for hand in hands] == [0, 1]
    for hand, place in zip(hands, places, strict=True):
        assert_at(hand, joints, *place)


@pytest.mark.parametrize(("farther", "aside_m", "count"), [(2.5, 0, 1), (2.5, 0.15, 2), (1.1, 0, 2)])
def test_a_fingertip_is_not_taken_for_a_far_hand_but_two_hands_may_touch(color, crop, farther, aside_m, count):
    batch = color.batch([color.modality.job(color.frame(crop), None, Options(min_score=0.01), 4)])
    poses = find_hands(batch)[np.zeros(2, int)]
    tips_m = poses.joints_m[0, 4::4]
    tip_m = tips_m[np.linalg.norm((tips_m - poses.centre_m[0])[:, :2], axis=1).argmax()]
    place_m = (tip_m + (aside_m, 0, 0)) * farther
    poses.joints_m[1] += place_m - poses.centre_m[1]
    poses.centre_m[1] = poses.regions.centre_m[1] = place_m
    poses.score_logit[1] -= 1
    batch.jobs[0].side_hint = True  # so that the second may lie outside the picture
    assert len(new_hands(batch, poses, Proposals(poses.regions, np.zeros(2)), batch.no_poses())) == count


def test_a_stream_shows_a_thing_for_a_hand_no_longer_than_single_frames_do(real_data, color):
    pictures = [frame.color for frame in read_frames(real_data / "real/grasp", color=True)]
    single, tracked = (
        [len(answer(picture).hands) for picture in pictures] for answer in (color.estimate, HandTracker(color).track)
    )
    assert min(tracked) == 1
    assert sum(tracked) <= sum(single) + 1


def test_real_faces_are_no_hands(real_data, color):
    frames = [*read_frames(real_data / "real/color_faces", pictures=True)]
    assert sum(len(color.estimate(frame).hands) for frame in frames) <= len(frames) // 100
