import numpy as np
import pytest

from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.voxels.occupancy import hand_occupancy, mesh_occupancy
from handvox_models.synthesis.meshes import BOX
from handvox_models.synthesis.poses import random_angles

CELLS = (np.arange(64) + 0.5) / 32 - 1


@pytest.mark.parametrize("shift", [(0, 0, 0), (0.2, -0.9, 0.1), (0, 0.1, -0.95)])
def test_a_box_fills_exactly_the_voxels_inside_it(shift):
    half = np.array([0.3, 0.5, 0.21])
    box = BOX.moved(np.diag(half), np.array(shift, float))
    x, y, z = (abs(CELLS - shift[axis]) < half[axis] for axis in range(3))
    assert np.array_equal(mesh_occupancy(box.vertices_m, box.faces), z[:, None, None] & y[:, None] & x)


@pytest.mark.parametrize("seed", range(4))
def test_a_hand_is_closed_at_the_wrist_and_holds_its_joints(seed):
    hand = PosedHand(random_angles(np.random.default_rng(seed)))
    along_the_wrist = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) * 8
    vertices, joints = ((p - (0, 0.09, 0.02)) @ along_the_wrist for p in (hand.vertices_m(), hand.joints_m))
    inside = hand_occupancy(vertices, own_layout())
    x, y, z = ((joints[1:] + 1) * 32).astype(int).T
    assert inside[z, y, x].mean() > 0.9
    assert 300 < inside.sum() * (25 / 64) ** 3 < 600  # millilitres
    assert not inside[-1].any()
