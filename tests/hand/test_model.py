import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handvox.arrays import unit
from handvox.frames.pinhole import DepthImage
from handvox.geometry import best_similarity
from handvox.hand.model import PosedHand
from handvox.hand.openxr import quaternions
from handvox.hand.skeleton import FREE_ANGLES, HIGHEST_ANGLES, LOWEST_ANGLES
from handvox.hand.skinning import skin
from handvox.hand.template import template
from handvox.pipeline.fit import fit_hand, fit_to_joints
from handvox.pipeline.method import Method
from handvox.pipeline.pose import Pose
from handvox_models.synthesis.poses import closest_m, random_angles, random_build
from support import mean_mm, render, staged

seeds = st.integers(0, 10**6)


def random_hand(seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(rng=rng).as_matrix() * (1 if seed % 2 else -1, 1, 1)
    return PosedHand(random_angles(rng), axes, rng.normal(0, 0.2, 3), *random_build(rng))


@given(seeds)
def test_poses_keep_limits_and_bone_lengths_and_do_not_collide(seed):
    angles = random_angles(np.random.default_rng(seed))
    assert ((angles >= LOWEST_ANGLES) & (angles <= HIGHEST_ANGLES)).all()
    assert closest_m(PosedHand(angles).joints_m) > 0.012
    lengths = [
        np.linalg.norm(np.diff(PosedHand(each).joints_m[1:].reshape(5, 4, 3), axis=1), axis=-1)
        for each in (angles, 0 * angles)
    ]
    np.testing.assert_allclose(*lengths, atol=1e-6)


@given(seeds)
def test_the_skin_stays_around_the_joints(seed):
    hand = random_hand(seed)
    assert np.linalg.norm(hand.joints_m[:, None] - hand.vertices_m(), axis=-1).min(1).max() < 0.028


def test_skinning_is_the_same_in_numpy_and_batched_torch():
    rest, transforms = template(), random_hand(1).bones[2].astype("f4")
    plain = np.einsum("vb,bij,vj->vi", rest.weights, transforms, np.c_[rest.vertices, np.ones(len(rest.vertices))])
    np.testing.assert_allclose(skin(rest.vertices, rest.weights, transforms), plain, atol=1e-6)
    batched = skin(
        torch.tensor(rest.vertices), torch.tensor(rest.weights), torch.tensor(transforms).expand(2, -1, -1, -1)
    )
    np.testing.assert_allclose(batched[1], plain, atol=1e-6)


@given(seeds)
def test_the_fit_recovers_a_hand_from_its_joints_alone(seed):
    truth = random_hand(seed)
    fitted = fit_to_joints(truth.joints_m, truth.is_right)
    assert fitted.is_right == truth.is_right
    assert ((fitted.angles >= LOWEST_ANGLES) & (fitted.angles <= HIGHEST_ANGLES)).all()
    assert mean_mm(fitted.joints_m, truth.joints_m) < 2
    assert mean_mm(fitted.vertices_m(), truth.vertices_m()) < 4.5


@given(st.floats(0, 1), st.tuples(*[st.floats(-1, 1)] * 3))
def test_the_readings_draw_a_misplaced_hand_back(phase, direction):
    scene, shift_m = staged(phase=phase), unit(np.array(direction) + 1e-3) * 0.005
    truth, depth = scene.hands[0], DepthImage(render(scene), scene.pinhole)
    pose = Pose(
        None, truth.joints_m + shift_m, np.full(21, 0.006), truth.palm_axes.T[1:], truth.angles[FREE_ANGLES], 0, 0
    )
    alone, probed = (fit_hand(Method(probing_steps=steps), depth, pose, True).joints_m for steps in (0, 2))
    assert mean_mm(probed, truth.joints_m) < 0.75 * mean_mm(alone, truth.joints_m)


@given(seeds)
def test_a_similarity_is_recovered_and_never_mirrors(seed):
    rng = np.random.default_rng(seed)
    points, matrix = rng.normal(size=(9, 3)), Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 2)
    found, shift = best_similarity(points, points @ matrix.T + 3)
    np.testing.assert_allclose(np.c_[found, shift], np.c_[matrix, np.full(3, 3)], atol=1e-9)
    assert np.linalg.det(best_similarity(points, -points)[0]) > 0


@given(seeds)
def test_quaternions_match_scipy_also_for_half_turns(seed):
    rotations = Rotation.concatenate([Rotation.random(8, rng=seed), Rotation.from_rotvec(np.pi * np.eye(3))])
    assert (Rotation.from_quat(quaternions(rotations.as_matrix())) * rotations.inv()).magnitude().max() < 1e-6
