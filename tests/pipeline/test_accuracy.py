import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from handvox import Camera, read_frames, topology
from handvox.hand.template import vertex_normals
from handvox.numerics.arrays import unit
from handvox_models.evaluation.synthetic import held_out
from support import mean_mm


@pytest.fixture(scope="module")
def in_the_air(estimator):
    """Each unseen synthetic frame's true hand, with the estimate that is nearest to it."""
    pairs = []
    for example in held_out(150).spaced():
        truth, camera = example.hands[0], Camera(**vars(example.depth.pinhole))
        hands = estimator.estimate(example.depth.values, camera, mesh=True).hands
        pairs += [(truth, hand) for hand in hands if mean_mm(hand.joints.mean(0), truth.joints_m.mean(0)) < 80][:1]
    return pairs


def test_unseen_synthetic_hands_in_the_air(in_the_air):
    assert len(in_the_air) > 140
    assert np.mean([mean_mm(hand.joints, truth.joints_m) for truth, hand in in_the_air]) < 6.5
    assert np.mean([mean_mm(hand.vertices, truth.vertices_m) for truth, hand in in_the_air]) < 6.5


def test_no_mesh_is_inside_out_or_more_folded_than_true_skin(in_the_air):
    def folded_share(vertices, faces):
        """Of the area, that of triangles which face away from the skin around them."""
        a, b, c = vertices[faces].swapaxes(0, 1)
        areas, around = np.cross(b - a, c - a), vertex_normals(vertices, faces)[faces].sum(1)
        return (
            np.linalg.norm(areas[(unit(areas) * around).sum(1) < 0], axis=1).sum() / np.linalg.norm(areas, axis=1).sum()
        )

    worst = max(folded_share(truth.vertices_m, topology().faces) for truth, _ in in_the_air)
    for _, hand in in_the_air:
        faces = topology().side(hand.side).faces
        assert 100e-6 < np.linalg.det((hand.vertices - hand.joints[0])[faces]).sum() / 6 < 1200e-6
        assert folded_share(hand.vertices, faces) <= worst < 0.03


def test_the_error_falls_as_confidence_rises(in_the_air):
    errors = np.concatenate([np.linalg.norm(hand.joints - truth.joints_m, axis=1) for truth, hand in in_the_air])
    order = np.concatenate([hand.confidence for _, hand in in_the_air]).argsort()
    means = [part.mean() for part in np.array_split(errors[order], 5)]
    assert means == sorted(means, reverse=True)
    assert means[0] > 3 * means[-1]


def test_a_hidden_joint_has_low_confidence(estimator, depth, camera, hand):
    covered, (column, row) = depth.copy(), hand.pixels[19].astype(int)
    covered[row - 35 : row + 25, column - 14 : column + 30] = 380
    (found,) = estimator.estimate(covered, camera).hands
    assert found.confidence[20] < min(hand.confidence[20] - 0.15, found.confidence[8])


@pytest.mark.parametrize("name", ["sr305", "kinect2"])
def test_real_frames_of_a_hand_and_body(real_data, estimator, name):
    truth = json.loads((real_data / "real" / name / "truth.json").read_text())["frames"]
    found = [
        any(
            h.side == label["side"] and mean_mm(h.joints.mean(0), label["centre"]) < 40
            for h in estimator.estimate(frame).hands
        )
        for frame in read_frames(real_data / "real" / name)
        for label in truth[frame.source]
    ]
    assert np.mean(found) > 0.94


def turned(depth, c):
    return (
        np.rot90(depth),
        Camera(c.fy, c.fx, c.cy, depth.shape[1] - 1 - c.cx, c.depth_unit),
        [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
    )


def mirrored(depth, c):
    return depth[:, ::-1], replace(c, cx=depth.shape[1] - 1 - c.cx), np.diag([-1, 1, 1])


def shifted(depth, c):
    return np.pad(depth, ((23, 0), (37, 0))), replace(c, cx=c.cx + 37, cy=c.cy + 23), np.eye(3)


def halved(depth, c):
    return depth[::2, ::2], Camera(c.fx / 2, c.fy / 2, c.cx / 2, c.cy / 2, c.depth_unit), np.eye(3)


@pytest.mark.parametrize("change", [turned, mirrored, shifted, halved])
def test_a_changed_real_frame_gives_the_same_hand(real_data, estimator, change):
    moves_mm = []
    for name, step in (("sr305", 2), ("kinect2", 12), ("msra", 3)):
        for frame in islice(read_frames(real_data / "real" / name), 0, None, step):
            *changed, matrix = change(frame.depth, frame.camera)
            before, after = estimator.estimate(frame).hands, estimator.estimate(*changed).hands
            moves_mm += (
                [min(mean_mm(hand.joints @ matrix, before[0].joints) for hand in after)] if before and after else []
            )
    assert len(moves_mm) >= 31
    assert np.mean(moves_mm) < 4
