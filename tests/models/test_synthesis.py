import numpy as np
import pytest
from scipy.spatial import KDTree

from handvox.frames.pinhole import Pinhole
from handvox.hand.template import template
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.meshes import FIRST_HAND
from handvox_models.synthesis.props import wall
from handvox_models.synthesis.raster import rasterize
from handvox_models.synthesis.scenes import random_scene
from handvox_models.synthesis.sensors import Sensor


def frame(seed, **options):
    rng = np.random.default_rng(seed)
    scene = random_scene(rng)
    return capture(rng, scene, zoom=320 / scene.width, **options)


def test_a_seed_fixes_the_frame():
    np.testing.assert_array_equal(frame(1, edited=True).depth.values, frame(1, edited=True).depth.values)
    assert frame(1).depth.values.sum() != frame(2).depth.values.sum()


@pytest.mark.parametrize("seed", range(12))
def test_a_hands_pixels_lie_on_its_labelled_mesh(seed):
    made = frame(seed, sensor=Sensor())
    rows, columns = np.nonzero((made.labels == FIRST_HAND) & (made.depth.values > 0))
    points = made.depth.pinhole.unproject(columns, rows, made.depth.values[rows, columns])
    shares = np.array([(a, b, 6 - a - b) for a in range(7) for b in range(7 - a)]) / 6
    skin = (shares @ made.hands[0].vertices_m()[template().faces]).reshape(-1, 3)
    assert (KDTree(skin).query(points)[0] < 0.004).all()


def test_scenes_cover_both_sides_every_view_two_hands_and_many_cameras():
    rng = np.random.default_rng(0)
    scenes = [random_scene(rng) for _ in range(300)]
    hands = [scene.hands[0] for scene in scenes]
    assert 0.4 < np.mean([hand.is_right for hand in hands]) < 0.6
    for direction in np.vstack([np.eye(3), -np.eye(3)]):
        assert (np.array([direction @ hand.palm_axes[:, 1:] for hand in hands]) > 0.7).sum(0).min() >= 5
    assert any(len(scene.hands) == 2 for scene in scenes)
    assert len({(scene.width, scene.height) for scene in scenes}) > 6
    assert random_scene(rng, hands=False).hands == []


def test_a_floor_that_reaches_behind_the_camera_has_exact_depth():
    depth, _ = rasterize([wall(np.array([0, 0.5, 0]), np.array([0, -1.0, 0]))], Pinhole(50, 50, 32, 24), 64, 48)
    assert not depth[:24].any()
    np.testing.assert_allclose(depth[30:], np.tile(25 / np.arange(6, 24)[:, None], 64), rtol=1e-4)
