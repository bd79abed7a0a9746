"""The time that `handvox bench` compares with."""

from statistics import median
from time import perf_counter

import torch

from handvox.voxels.tsdf import GRID
from handvox_models.networks.v2v import V2VPoseNet


def time_v2v_ms() -> float:
    """The median of nine warm passes on the CPU, at batch 1, without gradients. Its weights do not affect its time."""
    network, tsdf, times = V2VPoseNet().eval(), torch.rand(1, 1, GRID, GRID, GRID), []
    with torch.inference_mode():
        for _ in range(11):
            started = perf_counter()
            network(tsdf)
            times.append(perf_counter() - started)
    return median(times[2:]) * 1000
