from typing import get_args

import numpy as np
import pytest

from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.options import Registration
from handvox.pipeline.mesh import register
from handvox.registration.laplacian import smoothed
from handvox.registration.nrga import nrga_by_segments
from handvox.voxels.occupancy import hand_occupancy, skin_points
from handvox_models.synthesis.poses import random_angles
from support import mean_mm


def in_a_cube(seed):
    """A hand's vertices, its occupancy's logits, and the vertices bent by about 7 mm."""
    rng = np.random.default_rng(seed)
    hand = PosedHand(random_angles(rng), np.diag([1.0, -1, -1]))
    vertices = ((hand.vertices_m() - hand.joints_m.mean(0)) * 8).astype("f4")
    bent = vertices + np.sin(vertices @ rng.normal(0, 2, (3, 6)) + rng.uniform(0, 7, 6)) @ rng.normal(0, 0.02, (6, 3))
    return vertices, hand_occupancy(vertices, own_layout()).astype("f4") * 12 - 6, bent.astype("f4")


@pytest.mark.parametrize("name", ["nrga++", "nrga", "dispvox"])
def test_a_bent_surface_is_drawn_back_onto_the_occupancy(estimator, name):
    ratios = []
    for vertices, logits, bent in map(in_a_cube, range(4)):
        moved = register(estimator.backend, own_layout(), [{"surface": bent, "occupancy": logits}], name)[0]
        ratios.append(mean_mm(moved, vertices) / mean_mm(bent, vertices))
    assert np.mean(ratios) < 0.8


def test_an_empty_occupancy_leaves_the_surface_alone():
    vertices, logits, _ = in_a_cube(0)
    np.testing.assert_array_equal(nrga_by_segments(vertices, logits * 0 - 6, own_layout()), vertices)


def test_skin_points_lie_on_a_sphere():
    cells = (np.indices((64, 64, 64)) + 0.5) / 32 - 1
    points = skin_points((0.5 - np.linalg.norm(cells - 0.1 * np.arange(3).reshape(3, 1, 1, 1), axis=0)).astype("f4"))
    np.testing.assert_allclose(np.linalg.norm(points - (0.2, 0.1, 0), axis=1), 0.5, atol=1e-3)


def test_smoothing_removes_noise_and_keeps_the_volume():
    layout = own_layout()
    noisy = layout.vertices_m + np.random.default_rng(0).normal(0, 0.002, layout.vertices_m.shape)
    smooth = smoothed(noisy, layout)
    assert mean_mm(smooth, layout.vertices_m) < 0.6 * mean_mm(noisy, layout.vertices_m)
    volumes = [np.linalg.det(each[layout.faces]).sum() for each in (smooth, layout.vertices_m)]
    assert volumes[0] == pytest.approx(volumes[1], rel=0.05)


def test_a_request_chooses_its_registration(server, client, estimator, depth, camera, hand):
    meshes = []
    for name in get_args(Registration):
        (own,), (served,) = (
            each.estimate(depth, camera, mesh=True, registration=name).hands for each in (estimator, client)
        )
        assert mean_mm(own.vertices, served.vertices) < 0.1
        assert mean_mm(own.vertices, hand.vertices) < 4
        meshes.append(own.vertices.tobytes())
    assert len(set(meshes)) == 5
