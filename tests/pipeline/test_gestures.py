"""Pinching, grabbing and joint angles."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handvox import Frame, HandTracker, read_frames, topology
from handvox.hand.model import PosedHand
from handvox.hand.skeleton import FINGER_BONES, FLEXION, SPREAD, THUMB_BONES
from handvox.pipeline.angles import flexion_and_spread
from handvox_models.synthesis.clips import staged_scene
from handvox_models.synthesis.meshes import tube
from handvox_models.synthesis.poses import grasp_angles, random_angles, vocabulary_angles
from support import CAMERA, CENTRE_M, render

OPEN, FIST = vocabulary_angles("||||", "out", 1), vocabulary_angles("ffff", "across", 0)
PINCH = random_angles(np.random.default_rng(0), [("o|||", 8, 1, 1)])
BONES = np.vstack([THUMB_BONES, FINGER_BONES])


def seen(angles):
    return render(staged_scene(angles, CENTRE_M))


@pytest.mark.parametrize(
    ("angles", "pinching", "grabbing"),
    [
        (OPEN, False, False),
        (vocabulary_angles("rrrr", "rest", 0.2), False, False),
        (vocabulary_angles("|fff", "across", 0), False, False),
        (PINCH, True, False),
        (FIST, False, True),
        (vocabulary_angles("ffff", "tucked", 0), False, True),
    ],
    ids=["open", "resting", "pointing", "pinch", "fist", "fist with the thumb at the index finger"],
)
def test_the_states_of_one_frame(estimator, angles, pinching, grabbing):
    gestures = estimator.estimate(seen(angles), CAMERA, gestures=True).hands[0].gestures
    assert (gestures.pinching, gestures.grabbing) == (pinching, grabbing)
    assert (gestures.pinch_strength > 0.5) == pinching


def test_a_hand_round_a_can_is_grabbing(estimator):
    middle_m, axis, radius_m = np.array([0, 0.09, 0.055]), np.array([1.0, 0, 0]), 0.033
    scene = staged_scene(grasp_angles(np.random.default_rng(0), middle_m, axis, radius_m), CENTRE_M, sway=-1.5)
    can = tube(middle_m - axis * 0.06, middle_m + axis * 0.06, np.full(2, radius_m))
    scene = replace(scene, meshes=[*scene.meshes, can.moved(scene.hands[0].palm_axes, scene.hands[0].wrist_m)])
    assert estimator.estimate(render(scene), CAMERA, gestures=True).hands[0].gestures.grabbing


@pytest.mark.parametrize(("state", "closed"), [("pinching", PINCH), ("grabbing", vocabulary_angles("oooo", "out", 0))])
def test_a_state_ends_later_than_it_starts_and_does_not_outlast_a_gap(estimator, state, closed):
    def states(frames):
        return [getattr(tracker.track(frame, CAMERA, gestures=True).hands[0].gestures, state) for frame in frames]

    closing, tracker = (
        [seen(OPEN + share * (closed - OPEN)) for share in np.linspace(0.3, 1, 15)],
        HandTracker(estimator),
    )
    there, back = states(closing), states(closing[::-1])
    assert [held for held, _ in groupby(there + back)] == [False, True, False]
    assert sum(back) > sum(there)
    last_held = closing[-sum(back)]
    assert states([Frame(closing[-1], 10), Frame(last_held, 11)]) == [True, False]


def test_real_fists_are_no_pinches_and_a_real_hand_lifts_its_can_grabbing(estimator, real_data):
    def tracked(name, frames):
        tracker = HandTracker(estimator)
        results = (tracker.track(frame, gestures=True) for frame in [*read_frames(real_data / "real" / name)][frames])
        return {result.source: result.hands[0].gestures for result in results if result.hands}

    fists = tracked("kinect2", slice(84, 97))
    assert [(fists[name].pinching, fists[name].grabbing) for name in ("0190.png", "0204.png")] == [(False, True)] * 2
    assert sum(gestures.grabbing for gestures in tracked("grasp", slice(20, 40)).values()) >= 15


@given(st.integers(0, 2**32), st.booleans())
def test_angles_are_those_that_posed_the_hand_however_it_is_turned(seed, left):
    rng = np.random.default_rng(seed)
    palm_axes = Rotation.random(rng=rng).as_matrix() * (-1 if left else 1, 1, 1)
    for which in FLEXION, SPREAD:
        angles = np.zeros((21, 3))
        angles[BONES, which] = rng.uniform(-0.5, 1.9 if which == FLEXION else 0.5, (5, 3))
        found = flexion_and_spread(PosedHand(angles, palm_axes).bone_axes)
        np.testing.assert_allclose(found, (angles[BONES, FLEXION], angles[BONES, SPREAD]), atol=1e-4)


def test_estimated_angles_are_named_and_the_same_on_both_hands_in_any_axes(estimator):
    depth = seen(vocabulary_angles("||pp", "tucked", 1.2))
    (right,), (left,) = (
        estimator.estimate(depth, replace(CAMERA, mirrored=mirrored), angles=True, axes=axes).hands
        for mirrored, axes in ((False, "opencv"), (True, "unity"))
    )
    assert (right.side, left.side) == ("right", "left")
    assert list(right.angles) == [name for name in topology().joint_names[1:] if not name.endswith("tip")]
    for angles in right.angles, left.angles:
        assert abs(angles["index_pip"].flexion) < 0.3 < 1.1 < angles["ring_pip"].flexion
        assert angles["index_mcp"].spread < min(angles["middle_mcp"].spread, 0)
