import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.hand.openxr import quaternions
from handvox.hand.skeleton import FREE_ANGLES, HIGHEST_ANGLES, LOWEST_ANGLES
from handvox.hand.skinning import skin_hands
from handvox.hand.template import template
from handvox.numerics.arrays import unit
from handvox.numerics.geometry import best_similarity
from handvox.pipeline.batch import Job
from handvox.pipeline.config import FitConfig, PipelineConfig
from handvox.pipeline.fit import fit_hands, fit_to_joints
from handvox.pipeline.poses import Poses
from handvox.voxels.cube import Cube
from handvox_models.networks.skinning import skin
from handvox_models.stages import batch_of, regions_of
from handvox_models.synthesis.clips import PINHOLE
from handvox_models.synthesis.poses import closest_m, random_angles, random_build
from support import mean_mm, render, staged

seeds = st.integers(0, 10**6)


def random_hand(seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(rng=rng).as_matrix() * (1 if seed % 2 else -1, 1, 1)
    return PosedHand(random_angles(rng), axes, rng.normal(0, 0.2, 3), *random_build(rng))


def read_as(truth, shift_m, error_m, scale=1):
    """The pose network's answer for this hand, were it off by a shift and a scale."""
    cube = Cube.facing(truth.joints_m.mean(0), 0.25)
    outputs = {
        "joints": cube.from_camera(truth.joints_m) * scale + shift_m @ cube.axes / 0.125,
        "log_errors": np.full(21, np.log(error_m / 0.125)),
        "palm": truth.palm_axes.T[1:] @ cube.axes,
        "angles": truth.angles[FREE_ANGLES],
        "logits": np.zeros(2),
    }
    return Poses.read(regions_of([cube]), [{name: values.astype("f4") for name, values in outputs.items()}])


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


def test_skinning_is_the_same_in_the_kernel_numpy_and_batched_torch():
    rest, transforms = template(), random_hand(1).bones[2].astype("f4")
    plain = np.einsum("vb,bij,vj->vi", rest.weights, transforms, np.c_[rest.vertices, np.ones(len(rest.vertices))])
    np.testing.assert_allclose(skin(rest.vertices, rest.weights, transforms), plain, atol=1e-6)
    np.testing.assert_allclose(
        skin_hands(transforms[None].astype(float), np.zeros((1, 10)), forearm=True)[0], plain, atol=1e-6
    )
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
    truth, job = scene.hands[0], Job(View.of_depth(DepthImage(render(scene), scene.pinhole)))
    alone, probed = (
        fit_hands(
            batch_of(PipelineConfig(fit=FitConfig(depth_steps=steps, corrects_size=False)), None, job),
            read_as(truth, shift_m, 0.006),
        ).joints_m
        for steps in (0, 2)
    )
    assert mean_mm(probed, truth.joints_m) < 0.75 * mean_mm(alone, truth.joints_m)


def test_a_doubtful_hand_does_not_shrink_to_a_childs_and_a_sure_child_stays_one():
    truth, batch = (
        staged().hands[0],
        batch_of(PipelineConfig(), None, Job(View.of_depth(DepthImage(np.zeros((480, 640), "f4"), PINHOLE)))),
    )
    doubtful, sure = (
        own_layout().size(fit_hands(batch, read_as(truth, np.zeros(3), error_m, 0.7)).joints_m[0])
        for error_m in (0.018, 0.003)
    )
    assert doubtful > 0.85
    assert sure == pytest.approx(0.7 * own_layout().size(truth.joints_m), abs=0.02)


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
