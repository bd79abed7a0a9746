import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.voxels import tsdf
from handvox.voxels.cube import Cube
from handvox.voxels.other_inputs import accurate_tsdf, directional_tsdf, point_occupancy
from handvox.voxels.tsdf import FRONT_WEIGHTS, GRID, TRUNCATION_VOXELS, pixel_stride, projective_tsdf, tsdf_columns
from handvox_models.training.augment import augmented

Z = (np.arange(GRID) + 0.5) * 2 / GRID - 1


def plain_tsdf(depth, cube):
    """Equation 1, written plainly."""
    z, y, x = np.meshgrid(Z, Z, Z, indexing="ij")
    centres = cube.to_camera(np.stack([x, y, z], -1))
    stride = tsdf.pixel_stride(depth.pinhole, cube)
    column, row = np.moveaxis(np.floor(depth.pinhole.project(centres) / stride + 0.5).astype(int), -1, 0) * stride
    height, width = depth.values.shape
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    reading = np.where(inside, depth.values[row.clip(0, height - 1), column.clip(0, width - 1)], 0)
    distance = np.linalg.norm(depth.pinhole.unproject(column, row, reading), axis=-1) - np.linalg.norm(centres, axis=-1)
    return np.where(reading > 0, (distance / (TRUNCATION_VOXELS * cube.size_m / GRID)).clip(-1, 1), 1)


def random_case(seed):
    rng = np.random.default_rng(seed)
    z_m = rng.uniform(0.1, 1.2)
    blocks = rng.uniform(z_m - 0.09, z_m + 0.3, (12, 16)) * (rng.random((12, 16)) < rng.uniform(0.05, 1))
    depth = DepthImage(np.kron(blocks, np.ones((10, 10))).astype("f4"), Pinhole(150.0, 140.0, 80.0, 60.0))
    centre_m = np.append(rng.uniform(-0.7, 0.7, 2), 1) * z_m
    return depth, Cube.facing(centre_m, rng.uniform(0.16, 0.3), down=rng.normal(size=3), mirrored=seed % 2)


@pytest.mark.parametrize("seed", range(6))
def test_the_kernel_is_the_formula(seed):
    depth, cube = random_case(seed)
    differs = abs(projective_tsdf(depth, cube) - plain_tsdf(depth, cube)) > 1e-3
    assert differs.mean() < 2e-3  # voxels on the border between two pixels, or at the lens


@given(st.integers(0, 10**6))
def test_columns_are_sums_of_the_volume_though_bricks_are_skipped(seed):
    depth, cube = random_case(seed)
    volume = projective_tsdf(depth, cube)
    band = 1 - abs(volume)
    moment, mass, thickness, nearest = tsdf_columns(depth, cube)
    solid = thickness > 1
    np.testing.assert_allclose(thickness, band.sum(0), atol=1e-3)
    np.testing.assert_allclose(nearest, volume[0], atol=1e-4)
    np.testing.assert_allclose(mass, np.tensordot(FRONT_WEIGHTS, band, 1), rtol=1e-3, atol=1e-5 * FRONT_WEIGHTS[0])
    np.testing.assert_allclose(
        moment[solid] / mass[solid], np.tensordot(FRONT_WEIGHTS * Z, band, 1)[solid] / mass[solid], atol=0.02
    )


def test_a_wall_is_free_in_front_and_full_behind():
    wall = DepthImage(np.full((200, 200), 0.5, "f4"), Pinhole(100.0, 100.0, 99.5, 99.5))
    column = projective_tsdf(wall, Cube.facing(np.array([0, 0, 0.5]), 0.264))[:, 44, 44]
    np.testing.assert_allclose(column[40:48], [1, 5 / 6, 0.5, 1 / 6, -1 / 6, -0.5, -5 / 6, -1], atol=0.01)


def test_kernels_release_the_gil_and_are_cached():
    tsdf_columns(*random_case(0))
    assert tsdf._columns.targetoptions["nogil"]
    assert tsdf._columns.stats.cache_path


def points_in_voxels(depth, cube):
    stride = tsdf.pixel_stride(depth.pinhole, cube)
    rows, columns = np.nonzero(depth.values[::stride, ::stride])
    points_m = depth.pinhole.unproject(columns * stride, rows * stride, depth.values[rows * stride, columns * stride])
    return (cube.from_camera(points_m) + 1) * GRID / 2 - 0.5


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_the_other_inputs_are_their_formulas(seed):
    depth, cube = random_case(seed)
    points, projective = points_in_voxels(depth, cube), projective_tsdf(depth, cube)
    cells = np.rint(points[(abs(points - 43.5) < 44).all(1)]).astype(int)
    marked = np.zeros((GRID,) * 3)
    marked[tuple(cells.T[::-1])] = 1
    assert abs(point_occupancy(depth, cube) - marked).sum() <= 0.01 * marked.sum() > 0

    inner = np.moveaxis(np.mgrid[4:84:3, 4:84:3, 4:84:3], 0, -1)  # the rim also has readings just outside the window
    distances = KDTree(points).query(inner[..., ::-1], distance_upper_bound=3)[0].clip(max=3) / 3
    signed = np.copysign(distances, projective[4:84:3, 4:84:3, 4:84:3])
    np.testing.assert_allclose(accurate_tsdf(depth, cube)[4:84:3, 4:84:3, 4:84:3], signed, atol=1e-3)

    directional, near = directional_tsdf(depth, cube), abs(projective) < 0.8
    assert (np.signbit(directional) == np.signbit(projective)).all()
    assert (np.linalg.norm(directional, axis=0)[near] > abs(projective[near]) - 1e-3).mean() > 0.995
    centres = cube.to_camera((np.moveaxis(np.indices((GRID,) * 3)[::-1], 0, -1)[near] + 0.5) * (2 / GRID) - 1)
    stride = pixel_stride(depth.pinhole, cube)
    columns, rows = np.floor(depth.pinhole.project(centres) / stride + 0.5).astype(int).T * stride
    readings = depth.pinhole.unproject(columns, rows, depth.values[rows.clip(0, 119), columns.clip(0, 159)])
    offsets = abs((readings - centres) @ cube.axes) / (TRUNCATION_VOXELS * cube.size_m / GRID)
    assert np.isclose(abs(directional[:, near]).T, offsets.clip(max=1), atol=1e-3).all(1).mean() > 0.995


@given(st.integers(0, 10**6))
def test_augmentation_turns_scales_and_shifts_within_the_papers_ranges(seed):
    cube = Cube.facing(np.array([0.1, 0, 0.5]), 0.25, mirrored=seed % 2)
    moved = augmented(np.random.default_rng(seed), cube)
    origin, *ends = moved.from_camera(cube.to_camera(np.vstack([np.zeros(3), np.eye(3)])))
    scale = np.linalg.det(ends - origin) ** (1 / 3)
    assert 0.8 <= scale <= 1.2
    assert (abs(origin) * GRID / 2 <= 8).all()
    assert (abs(Rotation.from_matrix((ends - origin).T / scale).as_euler("XYZ", degrees=True)) <= (40, 40, 120)).all()
