import io
import json
import struct

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from handvox import topology
from handvox.hand.rig import rigged_glb
from support import CAMERA, mean_mm, render, staged

AXES = ["opencv", "openxr", "unity"]
SIGNS = {"opencv": (1, 1, 1), "openxr": (1, -1, -1), "unity": (1, -1, 1)}


def volume(vertices, faces):
    a, b, c = (vertices - vertices.mean(0))[faces].swapaxes(0, 1)
    return (np.cross(b - a, c - a) * a).sum() / 6


@pytest.fixture(scope="module", params=["right", "left"])
def case(request):
    scene = staged(phase=0.8, sway=0.3)
    scene = scene if request.param == "right" else scene.mirrored()
    return request.param, scene.hands[0], render(scene)


@pytest.mark.parametrize("axes", AXES)
def test_every_output_and_the_winding_follow_the_axes(estimator, case, axes):
    side, _, depth = case
    plain, turned = (
        estimator.estimate(depth, CAMERA, mesh=True, openxr=True, gestures=True, occupancy=True, axes=each).hands[0]
        for each in ("opencv", axes)
    )
    assert turned.side == side
    for pick in (
        lambda h: h.joints,
        lambda h: h.vertices,
        lambda h: h.openxr.positions,
        lambda h: h.gestures.palm_normal,
        lambda h: h.occupancy.grid_to_space[:3].T,
    ):
        np.testing.assert_allclose(pick(turned), pick(plain) * SIGNS[axes], atol=1e-6)
    np.testing.assert_array_equal(turned.pixels, plain.pixels)
    rest = topology(axes).side(side)
    assert 2e-4 < volume(turned.vertices, rest.faces) < 6e-4
    assert volume(rest.vertices, rest.faces) > 2e-4


@pytest.mark.parametrize("axes", AXES)
def test_rotations_match_the_generators_bone_frames(estimator, case, axes):
    _, truth, depth = case
    found = estimator.estimate(depth, CAMERA, openxr=True, axes=axes).hands[0]
    # After the palm and the wrist: the thumb's three bones and its tip, then each finger's four and its tip.
    bones = [8, 0, 1, 2, 3, 3, *(first + link for first in (4, 8, 12, 16) for link in (0, 1, 2, 3, 3))]
    to_tip, palmar = (truth.bone_axes[bones, :, column] * SIGNS[axes] for column in (1, 2))
    frames = Rotation.from_quat(found.openxr.rotations).as_matrix()
    for ours, true in ((frames[..., 2], to_tip if axes == "unity" else -to_tip), (frames[..., 1], -palmar)):
        degrees = np.degrees(np.arccos((ours * true).sum(1).clip(-1, 1)))
        assert degrees.mean() < 10
        assert degrees.max() < 30
    shared = [1, 2, 3, 4, 5, *(first + link for first in (7, 12, 17, 22) for link in range(4))]
    np.testing.assert_array_equal(found.openxr.positions[shared], found.joints)
    assert ((found.openxr.radii > 0.003) & (found.openxr.radii < 0.03)).all()


@pytest.mark.parametrize("axes", AXES)
def test_the_rig_driven_by_openxr_joints_gives_the_mesh(estimator, case, axes):
    side, _, depth = case
    found, whole = estimator.estimate(depth, CAMERA, mesh=True, openxr=True, axes=axes).hands[0], topology(axes)
    rest = whole.side(side)
    turns = (Rotation.from_quat(found.openxr.rotations) * Rotation.from_quat(rest.openxr_rotations).inv()).as_matrix()
    offsets = rest.vertices[:, None] - rest.openxr_positions[whole.skin_joints]
    moved = np.einsum("vkij,vkj->vki", turns[whole.skin_joints], offsets) + found.openxr.positions[whole.skin_joints]
    assert mean_mm((moved * whole.skin_weights[..., None]).sum(1), found.vertices) < 4


def test_webxrs_joints_are_openxrs_after_the_palm():
    names = dict(zip(topology().openxr_names[1:], topology().webxr_joint_names, strict=True))
    assert [names[name] for name in ("wrist", "thumb_distal", "index_intermediate", "little_tip")] == [
        "wrist",
        "thumb-phalanx-distal",
        "index-finger-phalanx-intermediate",
        "pinky-finger-tip",
    ]


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_glb_opens_and_its_bind_matrices_undo_its_joints(side):
    data = rigged_glb(side)
    (mesh,) = trimesh.load(io.BytesIO(data), "glb", process=False).geometry.values()
    assert len(mesh.faces) == len(topology().faces)
    assert volume(mesh.vertices, mesh.faces) > 2e-4
    (length,) = struct.unpack_from("<I", data, 12)
    document = json.loads(data[20 : 20 + length])
    view = document["bufferViews"][document["skins"][0]["inverseBindMatrices"]]
    inverses = np.frombuffer(data, "<f4", 26 * 16, 28 + length + view["byteOffset"]).reshape(26, 4, 4).swapaxes(1, 2)
    for node, inverse in zip(document["nodes"], inverses, strict=False):
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = Rotation.from_quat(node["rotation"]).as_matrix(), node["translation"]
        np.testing.assert_allclose(pose @ inverse, np.eye(4), atol=1e-5)
