"""Only the hands that are there: in single frames and in streams, rendered and real."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from handvox import Camera, HandEstimator, HandTracker, read_frames
from handvox.backends.timed import TimedBackend
from handvox_models.evaluation.synthetic import held_out
from handvox_models.synthesis.meshes import BALL, DARK
from support import CAMERA, CENTRE_M, mean_mm, render, staged

LEFT_M = np.array([0.17, 0.02, 0.52])


def held_still(estimator, frame, camera=None, frames=20, **options):
    tracker = HandTracker(estimator)
    return [tracker.track(frame, camera, **options).hands for _ in range(frames)]


def ends_with_a_hand(estimator, frame, camera=None):
    """After 20 frames; or after 2, where a search sees no trace of a hand, and a stream has nothing to follow."""
    traces = estimator.estimate(frame, camera, min_score=0.02).hands
    return bool(held_still(estimator, frame, camera, 20 if traces else 2)[-1])


def rendered(split, count):
    for example in held_out(count, split).spaced():
        yield example.depth.values, Camera(**vars(example.depth.pinhole)), example.hands


def false_hands(hands, centres_m):
    return [hand for hand in hands if all(mean_mm(hand.joints.mean(0), centre_m) > 80 for centre_m in centres_m)]


def with_lump(scene, centre_m):
    """A lump the size of a fist, such as a hand may leave behind."""
    return replace(scene, meshes=[*scene.meshes, BALL.moved(np.diag([0.05, 0.07, 0.03]), np.array(centre_m))])


def test_rendered_lookalikes_are_no_hands_alone_or_tracked(estimator):
    single, tracked = [], []
    for depth, camera, _ in rendered("empty", 150):
        single.append(bool(estimator.estimate(depth, camera).hands))
        tracked.append(ends_with_a_hand(estimator, depth, camera))
    assert sum(tracked) <= sum(single) <= 3


@pytest.fixture(scope="module")
def work_frames():
    return [*rendered("work", 150)]


@pytest.fixture(scope="module")
def at_work(estimator, work_frames):
    """For each frame, whether its first hand is found, and whether one is invented."""
    outcomes = []
    for depth, camera, truths in work_frames:
        hands, centres_m = estimator.estimate(depth, camera).hands, [truth.joints_m.mean(0) for truth in truths]
        outcomes.append((len(false_hands(hands, centres_m[:1])) < len(hands), bool(false_hands(hands, centres_m))))
    return np.array(outcomes).T


def test_rendered_hands_at_work_are_found_and_little_else_is(at_work):
    found, invented = at_work
    assert found.mean() > 0.85
    assert invented.sum() <= 3


def test_passes_are_spent_only_on_proposals_that_could_reach_min_score(estimator, work_frames):
    def read(min_score):
        calls = []
        timed = HandEstimator(estimator.bundle, TimedBackend(estimator.backend, lambda *call: calls.append(call), 1))
        with timed.backend:
            hands = [timed.estimate(depth, camera, min_score=min_score).hands for depth, camera, _ in frames]
        scores = [[hand.score for hand in own if hand.score >= 0.5] for own in hands]
        return sum(count for stage, _, count in calls if stage == "pose"), scores

    frames = [*work_frames[:25], *rendered("empty", 25)]
    (usual_passes, usual), (all_passes, thorough) = read(0.5), read(0.001)
    assert usual == thorough
    assert usual_passes < all_passes


def test_a_face_whose_hair_gives_no_readings_is_no_hand(estimator):
    scene = staged()
    hair = replace(BALL, label=DARK).moved(np.diag([0.125, 0.16, 0.12]), np.array([0.1, -0.19, 0.85]))
    for hands in held_still(estimator, render(replace(scene, meshes=[*scene.meshes, hair])), CAMERA):
        assert [hand.side for hand in hands] == ["right"]


def test_a_tracked_score_does_not_climb_above_the_single_frames(estimator, work_frames):
    doubtful = 0
    for depth, camera, _ in work_frames:
        best = estimator.estimate(depth, camera, max_hands=1).hands
        for alone in (hand for hand in best if hand.score <= 0.95):  # the others have no room to climb
            scores = [hand.score for hands in held_still(estimator, depth, camera, 12, max_hands=1) for hand in hands]
            doubtful += alone.score < 0.9
            assert max(scores, default=0) < alone.score + 0.05
    assert doubtful >= 2


def test_no_ghost_stays_where_a_hand_has_left(estimator):
    scene, tracker = staged(), HandTracker(estimator)
    left_behind = with_lump(replace(scene, hands=[], meshes=scene.meshes[-3:]), CENTRE_M)
    counts = [
        len(tracker.track(render(each, i), CAMERA).hands) for i, each in enumerate([scene] * 10 + [left_behind] * 10)
    ]
    assert counts == [1] * 10 + [0] * 10


@pytest.mark.parametrize("arrival", [3, 9, 14])
def test_a_second_hand_beside_a_face_and_clutter_is_found_within_eight_frames(estimator, arrival):
    one, two = (with_lump(staged(left_centre_m=left_m), (0.03, 0.15, 0.5)) for left_m in (None, LEFT_M))
    tracker = HandTracker(estimator)
    results = [tracker.track(render(scene, i), CAMERA) for i, scene in enumerate([one] * arrival + [two] * 8)]
    assert [(hand.id, hand.side) for hand in results[-1].hands] == [(0, "right"), (1, "left")]
    assert {len(result.hands) for result in results[:arrival]} == {1}


def test_a_doubtful_track_gives_way_to_a_sure_hand(estimator):
    """The right hand is crumpled, and holds the stream's only place until the left hand comes."""
    clean, with_left = (render(staged(left_centre_m=left_m)) for left_m in (None, LEFT_M))
    options, near = {"max_hands": 1, "min_score": 0.02}, (clean > 0) & (clean < 0.6)
    bumps = near * gaussian_filter(np.random.default_rng(0).standard_normal(clean.shape, np.float32), 6)
    for height_m in np.arange(0.2, 2, 0.02).tolist():
        crumpled, tracker = clean + bumps * height_m, HandTracker(estimator)
        followed = [tracker.track(crumpled, CAMERA, **options) for _ in range(4)][-1].hands
        if followed and followed[0].score < 0.85:
            break
    (doubtful,) = followed
    (sure,) = tracker.track(np.hstack([crumpled[:, :330], with_left[:, 330:]]), CAMERA, **options).hands
    assert doubtful.score < 0.85 < sure.score
    assert (sure.side, sure.id) == ("left", doubtful.id + 1)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_hand_cut_by_the_edge_has_its_own_side_or_is_left_out(estimator, depth, hand, mirrored):
    columns, found = hand.pixels[:, 0], 0
    for cut in np.linspace(columns.min(), columns.max(), 14).astype(int):
        for start, end in ((cut, 640), (0, cut)):
            camera = Camera(476, 476, 319.5 - start, 239.5, cropped=True, mirrored=mirrored)
            part = depth[:, start:end]
            if mirrored:
                part, camera = part[:, ::-1], replace(camera, cx=part.shape[1] - 1 - camera.cx)
            hands = estimator.estimate(part, camera).hands
            found += len(hands)
            assert [each.side for each in hands] in ([], ["right"]), (start, end)
    assert found >= 10


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(("name", "most"), [("sr305", 0), ("kinect2", 0), ("table", 0), ("grasp", 1), ("empty", 2)])
def test_real_frames_have_no_false_hand(real_data, estimator, name, most, tracked):
    wrong = []
    for path in (real_data / "real" / name).rglob("truth.json"):
        labels, read = (
            json.loads(path.read_text())["frames"],
            HandTracker(estimator).track if tracked else estimator.estimate,
        )
        for frame in read_frames(path.parent):
            if false_hands(read(frame).hands, [label["centre"] for label in labels[frame.source]]):
                wrong.append((path.parent.name, frame.source))
    assert len(wrong) <= most, wrong


@pytest.fixture(scope="module")
def without_a_hand(real_data, estimator):
    """For each real frame that has none, whether a hand is reported in it alone, and when it is held still."""
    frames = [frame for path in (real_data / "real/empty").rglob("truth.json") for frame in read_frames(path.parent)]
    return np.array([(bool(estimator.estimate(frame).hands), ends_with_a_hand(estimator, frame)) for frame in frames]).T


def test_real_frames_without_a_hand_grow_none_when_held_still(without_a_hand):
    alone, held = without_a_hand
    assert not (held & ~alone).any()


def test_at_most_one_in_a_hundred_real_frames_held_still_ends_with_a_false_hand(without_a_hand):
    assert without_a_hand[1].mean() <= 0.01


def test_a_real_face_held_still_is_no_hand(real_data, estimator):
    (frame,) = read_frames(real_data / "real/sr305/0011.png")
    assert {len(hands) for hands in held_still(estimator, frame)} == {1}
