"""`max_hands`, `min_score`, `max_distance` and `box`, in frames and streams, through every interface."""

import json
from urllib.parse import urlencode

import numpy as np
import pytest
from websockets.sync.client import connect

from handvox import Camera, HandTracker
from handvox.errors import BadOptionError
from handvox_models.synthesis.photos import staged_photo
from support import CAMERA, CENTRE_M, INTRINSICS, encoded, handvox, lines, render, staged

RIGHT_BOX, LEFT_BOX = (100, 100, 330, 380), (370, 130, 600, 380)


@pytest.fixture(scope="module")
def two_hands():
    """In millimetres. The right hand is 0.46 m away, and the left 0.6."""
    return np.rint(render(staged(left_centre_m=np.array([0.2, 0.02, 0.6]))) * 1000).astype("u2")


@pytest.mark.parametrize(
    ("options", "count"), [({}, 2), ({"max_hands": 1}, 1), ({"max_distance": 0.53}, 1), ({"min_score": 1}, 0)]
)
def test_every_interface_applies_the_limits(server, client, estimator, two_hands, tmp_path, options, count):
    png, query = encoded(two_hands), INTRINSICS | options
    (tmp_path / "frame.png").write_bytes(png)
    (tmp_path / "camera.json").write_text(json.dumps(INTRINSICS))
    flags = [word for name, value in options.items() for word in ("--" + name.replace("_", "-"), value)]
    with connect(f"{server.ws}/v1/track?{urlencode(query)}", proxy=None) as socket:
        socket.send(png)
        rows = [json.loads(socket.recv(60)), server.http.post("/v1/estimate", params=query, content=png).json()]
    rows += lines(handvox("estimate", tmp_path / "frame.png", *flags).stdout)
    results = [
        estimator.estimate(two_hands, CAMERA, **options),
        HandTracker(estimator).track(two_hands, CAMERA, **options),
        client.estimate(two_hands, CAMERA, **options),
        *client.track([two_hands], CAMERA, **options),
    ]
    assert [len(row["hands"]) for row in rows] + [len(result.hands) for result in results] == [count] * 7


def test_the_best_and_the_nearest_are_the_ones_kept(estimator, two_hands):
    best, second = estimator.estimate(two_hands, CAMERA).hands
    assert best.score >= second.score
    np.testing.assert_array_equal(estimator.estimate(two_hands, CAMERA, max_hands=1).hands[0].joints, best.joints)
    assert [hand.side for hand in estimator.estimate(two_hands, CAMERA, max_distance=0.53).hands] == ["right"]


def test_a_frame_gives_four_hands_and_a_stream_two_unless_asked_for_more(estimator):
    places_m = [(x, y, 0.62) for x in (-0.27, 0, 0.27) for y in (-0.17, 0.15)]
    layers = np.array([render(staged(place_m)) for place_m in places_m])
    depth = np.where((layers > 0) & (layers < 0.68), layers, 9).min(0) % 9
    for read, default in ((estimator.estimate, 4), (HandTracker(estimator).track, 2)):
        assert len(read(depth, CAMERA).hands) == default
    for read in (estimator.estimate, HandTracker(estimator).track):
        assert len(read(depth, CAMERA, max_hands=8).hands) == 6


def test_a_hand_past_the_range_is_named_as_such(estimator, two_hands):
    assert "past max_distance (0.2 m); come nearer" in estimator.estimate(two_hands, CAMERA, max_distance=0.2).reason
    near_thing = two_hands.copy()
    near_thing[-40:] = 250
    assert (
        "past max_distance (0.3 m) were not searched" in estimator.estimate(near_thing, CAMERA, max_distance=0.3).reason
    )
    assert "a score of 1 or more" in estimator.estimate(two_hands, CAMERA, min_score=1).reason


def test_a_longer_range_finds_a_farther_hand(estimator, depth):
    """The same hand through a longer lens."""
    far, camera = np.where(depth > 0, depth + 1540, 0), Camera(2070, 2070, 319.5, 239.5)
    assert estimator.estimate(far, camera).hands == []
    assert [hand.side for hand in estimator.estimate(far, camera, max_distance=2.5).hands] == ["right"]


def test_limits_hold_at_once_when_a_stream_changes_them(estimator, two_hands):
    tracker = HandTracker(estimator)
    for options, sides in [
        ({}, ["left", "right"]),
        ({"box": LEFT_BOX}, ["left"]),
        ({"box": RIGHT_BOX}, ["right"]),
        ({"box": (0, 0, 60, 60)}, []),
        ({}, ["left", "right"]),
        ({"max_distance": 0.53}, ["right"]),
        ({"min_score": 1}, []),
    ]:
        assert sorted(hand.side for hand in tracker.track(two_hands, CAMERA, **options).hands) == sides


def test_a_hand_that_leaves_the_box_is_no_longer_reported(estimator):
    tracker, xs = HandTracker(estimator), np.arange(16) * 0.016
    results = [tracker.track(render(staged(CENTRE_M + (x, 0, 0))), CAMERA, box=RIGHT_BOX) for x in xs]
    columns = CAMERA.cx + (CENTRE_M[0] + xs) / CENTRE_M[2] * CAMERA.fx
    assert [len(result.hands) for result in results] == (columns < RIGHT_BOX[2]).tolist()


def test_the_colour_model_takes_a_least_score_and_no_distance(color):
    picture = staged_photo()
    for read in (color.estimate, HandTracker(color).track):
        assert [len(read(picture, **options).hands) for options in ({"max_hands": 3}, {"min_score": 1})] == [1, 0]
    with pytest.raises(BadOptionError, match="no distance"):
        color.estimate(picture, max_distance=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_hands", value) for value in (0, 17, 1.5, True, "2")]
    + [("min_score", value) for value in (-0.1, 50, float("nan"), None)]
    + [("max_distance", value) for value in (0, 1800, float("inf"))],
)
def test_a_limit_out_of_range_is_refused_by_name(estimator, two_hands, name, value):
    with pytest.raises(BadOptionError, match=name):
        estimator.estimate(two_hands, CAMERA, **{name: value})
