"""Each kind of camera gives the pinhole's answer for the same scene."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handvox import Camera, Frame, HandEstimator
from handvox.frames.pinhole import Pinhole
from handvox_models.synthesis.raster import rasterize
from support import CAMERA, INTRINSICS, mean_mm, staged

FINE = Pinhole(1200.0, 1200.0, 1199.5, 899.5)
ROWS, COLUMNS = np.indices((480, 640))
PLAIN_RAYS = np.stack([(COLUMNS - 319.5) / 476, (ROWS - 239.5) / 476], -1)
COEFFICIENTS = (0.55, -0.02, 0.003, -0.002, -0.003, 0.89, 0.09, -0.014)


def distort(xy):
    k1, k2, p1, p2, k3, k4, k5, k6 = COEFFICIENTS
    x, y, r2 = xy[..., 0], xy[..., 1], (xy**2).sum(-1)
    gain = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    return np.stack(
        [x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * gain + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y], -1
    )


@pytest.fixture(scope="module")
def estimator():
    """Without the half millimetre of noise that 8 bits add."""
    return HandEstimator(backend="cpu-fp32", threads=1)


@pytest.fixture(scope="module")
def through():
    """Depth along any table of rays."""
    fine = rasterize(staged((-0.17, -0.06, 0.46)).meshes, FINE, 2400, 1800)[0]

    def sample(rays):
        columns, rows = np.moveaxis(np.rint(rays * 1200 + (1199.5, 899.5)).astype(int), -1, 0)
        return fine[rows.clip(0, 1799), columns.clip(0, 2399)]

    return sample


@pytest.fixture(scope="module")
def bent_rays():
    rays = PLAIN_RAYS.copy()
    for _ in range(40):
        rays += PLAIN_RAYS - distort(rays)
    return rays


@pytest.fixture(scope="module")
def plain(estimator, through):
    return estimator.estimate(through(PLAIN_RAYS), CAMERA, mesh=True).hands[0]


@pytest.mark.parametrize("kind", ["distortion", "xy rays", "unit rays with range and dead corners"])
def test_a_bent_lens(estimator, through, bent_rays, plain, kind):
    depth = through(bent_rays)
    camera = Camera(**INTRINSICS, distortion=COEFFICIENTS) if kind == "distortion" else Camera(rays=bent_rays)
    if "range" in kind:
        directions = np.dstack([bent_rays, np.ones(depth.shape)])
        lengths = np.linalg.norm(directions, axis=-1)
        depth, camera = (
            depth * lengths,
            Camera(rays=directions / lengths[..., None] * (lengths < 1.35)[..., None], is_range=True),
        )
    (found,) = estimator.estimate(depth, camera, mesh=True).hands
    assert mean_mm(found.joints, plain.joints) < 1.5
    assert mean_mm(found.vertices, plain.vertices) < 1.5
    np.testing.assert_allclose(
        found.pixels, distort(found.joints[:, :2] / found.joints[:, 2:]) * 476 + (319.5, 239.5), atol=0.2
    )
    assert mean_mm(estimator.estimate(depth, CAMERA).hands[0].joints, plain.joints) > 5
    box = (*found.pixels.min(0) - 15, *found.pixels.max(0) + 15)
    assert mean_mm(estimator.estimate(depth, camera, box=box).hands[0].joints, plain.joints) < 2.5


def test_range_in_place_of_z(estimator, through, plain):
    ranges = through(PLAIN_RAYS) * np.sqrt(1 + (PLAIN_RAYS**2).sum(-1))
    assert mean_mm(estimator.estimate(ranges, Camera(**INTRINSICS, is_range=True)).hands[0].joints, plain.joints) < 0.5


def test_a_mirrored_picture_gives_the_true_hand_and_its_own_pixels(estimator, through, plain):
    camera = Camera(**INTRINSICS, mirrored=True)
    (found,) = estimator.estimate(through(PLAIN_RAYS)[:, ::-1], camera, mesh=True).hands
    assert found.side == plain.side == "right"
    assert mean_mm(found.vertices, plain.vertices) < 1.5
    np.testing.assert_allclose(639 - found.pixels[:, 0], plain.pixels[:, 0], atol=3)


def test_values_past_the_largest_depth_are_no_reading(estimator, through):
    result = estimator.estimate(through(PLAIN_RAYS), Camera(**INTRINSICS, max_depth=0.3))
    assert (result.hands, result.reason) == ([], "the frame has no readings")


def test_a_frames_pose_replaces_the_cameras(estimator, through, plain):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec([0.3, 2, -1]).as_matrix(), (1, -2, 3)
    frame = Frame(through(PLAIN_RAYS), camera_to_world=pose)
    result = estimator.estimate(frame, Camera(**INTRINSICS, camera_to_world=np.eye(4)), mesh=True)
    assert result.space == "world"
    np.testing.assert_allclose(result.hands[0].vertices, plain.vertices @ pose[:3, :3].T + pose[:3, 3], atol=1e-5)
    np.testing.assert_allclose(result.hands[0].pixels, plain.pixels, atol=1e-2)
