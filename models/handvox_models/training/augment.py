"""The 3D augmentation of HandVoxNet++, section 4.4."""

from numpy.random import Generator
from scipy.spatial.transform import Rotation

from handvox.voxels.cube import Cube
from handvox.voxels.tsdf import GRID

MOST_DEGREES, SCALES, MOST_VOXELS = (40, 40, 120), (0.8, 1.2), 8


def augmented(rng: Generator, cube: Cube) -> Cube:
    """Equation 9, then a scale and a shift. The cube moves the other way, so nothing is resampled."""
    turn = Rotation.from_euler("XYZ", rng.uniform(-1, 1, 3) * MOST_DEGREES, degrees=True).as_matrix()
    axes, size_m = cube.axes @ turn.T, cube.size_m / rng.uniform(*SCALES)
    return Cube(cube.centre_m - axes @ rng.uniform(-MOST_VOXELS, MOST_VOXELS, 3) * size_m / GRID, axes, size_m)
