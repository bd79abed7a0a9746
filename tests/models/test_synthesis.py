import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from handvox.errors import BadDataError
from handvox.frames.pinhole import Pinhole
from handvox.hand.template import template
from handvox_models.synthesis.at_work import body_scene, work_scene
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.synthesis.capture import LEAST_SEEN_M2, capture
from handvox_models.synthesis.lookalikes import lookalike_scene
from handvox_models.synthesis.meshes import BOX, DARK, FIRST_HAND
from handvox_models.synthesis.mix import mixed_scene
from handvox_models.synthesis.props import wall
from handvox_models.synthesis.raster import rasterize
from handvox_models.synthesis.scenes import Scene, random_scene
from handvox_models.synthesis.sensors import Sensor
from support import encoded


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


@pytest.fixture
def backdrops(tmp_path):
    """One place: a slope with a hole in it."""
    depth = np.tile(np.linspace(900, 1500, 320).astype("u2"), (240, 1))
    depth[100:140, 140:180] = 0
    (tmp_path / "slope").mkdir()
    (tmp_path / "slope/0.png").write_bytes(encoded(depth))
    (tmp_path / "slope/camera.json").write_text(json.dumps({"fx": 260, "fy": 260, "cx": 160, "cy": 120}))
    return Backdrops(tmp_path)


def test_real_backdrops_stand_behind_hands_and_behind_none(backdrops):
    rng = np.random.default_rng(0)
    for hands in (False, True):
        scenes = [scene for _ in range(100) if (scene := mixed_scene(rng, backdrops, hands=hands)).backdrop]
        made = [capture(rng, replace(scene, rimmed=False), zoom=160 / scene.width, sensor=Sensor()) for scene in scenes]
        assert len(made) > 10
        assert all(bool(each.hands) == hands for each in made)
        assert np.median([(each.depth.values > 0).mean() for each in made]) > 0.9
    assert np.mean([each.seen_area_m2(0) > LEAST_SEEN_M2 for each in made]) > 0.7


def test_a_backdrop_is_mirrored_with_its_scene(backdrops):
    scene = lookalike_scene(rng := np.random.default_rng(0), bare=True)
    scene = replace(scene, backdrop=backdrops.random(rng, scene.pinhole, scene.width, scene.height, None))
    one, other = (s.backdrop.seen_by(s.pinhole, s.width, s.height) for s in (scene, scene.mirrored()))
    assert np.ptp(one[one > 0]) > 0.05
    np.testing.assert_array_equal(one, other[:, ::-1])


def test_a_folder_without_frames_is_no_backdrop(tmp_path):
    with pytest.raises(BadDataError, match=r"camera\.json"):
        Backdrops(tmp_path)


@pytest.mark.parametrize("make", [work_scene, body_scene])
def test_two_hands_touch_without_sharing_a_centre(make):
    rng = np.random.default_rng(0)
    pairs = [[hand.joints_m for hand in scene.hands] for _ in range(120) if len((scene := make(rng)).hands) == 2]
    assert sum(KDTree(a).query(b)[0].min() < 0.025 for a, b in pairs) >= 5
    assert min(np.linalg.norm(a.mean(0) - b.mean(0)) for a, b in pairs) > 0.05


def test_rims_and_dark_things_give_no_readings():
    plate = BOX.moved(np.diag([0.1, 0.1, 0.01]), np.array([0, 0, 0.51]))
    scene = Scene(
        Pinhole(200, 200, 79.5, 79.5), 160, 160, [], [plate, wall(np.array([0, 0, 1.0]), np.array([0, 0, -1.0]))]
    )
    rng = np.random.default_rng(0)
    rimmed = capture(rng, scene, sensor=Sensor(rim_m=0.02)).depth.values
    assert rimmed[41:119, 41:119].all() and rimmed[:25].all()
    assert not rimmed[80, 39] and not rimmed[80, 120]
    dark = capture(rng, replace(scene, meshes=[replace(plate, label=DARK), scene.meshes[1]]), sensor=Sensor())
    assert (dark.depth.values[41:119, 41:119] > 0).mean() < 0.35
    assert dark.depth.values[:39].all() and not dark.labels.any()
