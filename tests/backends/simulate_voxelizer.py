"""Numba reads NUMBA_ENABLE_CUDASIM on import, so this runs in a process of its own."""

from importlib import import_module

import numpy as np

from handvox import Frame
from handvox.backends.device import numba_cuda
from handvox.demo import demo_frame
from handvox.frames.view import View
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import GPU_KINDS, VOXELIZERS

numba_cuda("cuda")
tsdf_cuda = import_module("handvox.voxels.tsdf_cuda")
ROWS = 2  # the simulator runs each thread in Python, so each cube is placed with its first rows on what matters
depth, camera = demo_frame()
cases = [
    (depth, Cube.facing(np.array([-0.06, 0.14, 0.47]), 0.26, down=np.array([0.3, 1, 0]), mirrored=True)),
    (np.where(depth > 0, depth, np.nan), Cube(np.array([1.2, 0.24, 1.75]), np.eye(3), 0.9)),  # over the edge
]
for values, cube in cases:
    image = View.of(Frame(values), camera).depth
    for kind in GPU_KINDS:
        expected = VOXELIZERS[kind](image, cube)
        out = np.zeros(expected.size, np.float32)
        arrays = image.values.ravel().copy(), tsdf_cuda.FLAT_WEIGHTS, out
        tsdf_cuda.voxelize[ROWS, tsdf_cuda.THREADS](*arrays, *tsdf_cuda.arguments(image, cube, kind))
        ours, expected = out.reshape(expected.shape)[:, :ROWS], expected[:, :ROWS]
        assert len(np.unique(expected)) > 50
        # A voxel on the border between two pixels may round either way.
        print("same" if np.isclose(ours, expected, rtol=1e-3, atol=1e-3).mean() > 0.995 else "different")
