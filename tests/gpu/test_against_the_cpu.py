"""Each backend beside `cpu-fp32`. `make gpu-check` runs these; without a GPU, they run on eager torch alone."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from handvox import Frame, HandEstimator
from handvox.backends.device import Device
from handvox.errors import UnavailableError
from handvox.estimator import Request
from handvox.frames.view import View
from handvox.options import Options
from handvox.system.cores import usable_cores
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import GPU_KINDS, VOXELIZERS
from support import mean_mm

pytestmark = pytest.mark.filterwarnings("default")
HAS_GPU = torch.cuda.is_available()
benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gpu.py")))
MODELS = [model for model in benchmark.MODELS if HAS_GPU or model != "paper"]  # which is slow on a CPU
BACKENDS = ["cuda", "tensorrt", "onnx-cuda"] if HAS_GPU else ["torch"]


@cache
def on_the_cpu(model):
    exact, frames = HandEstimator(model, "cpu-fp32", usable_cores()), benchmark.frames_for(model)
    return frames, [exact.estimate(frame, mesh=True) for frame in frames]


@pytest.fixture(scope="module", params=[(model, backend) for model in MODELS for backend in BACKENDS], ids="-".join)
def case(request):
    """An estimator, frames, and the results that they should have."""
    model, backend = request.param
    try:
        return HandEstimator(model, backend), *on_the_cpu(model)
    except UnavailableError as error:
        if backend in ("cuda", "torch") or "failed" in str(error) or "cannot parse" in str(error):
            raise
        pytest.skip(str(error))


def assert_same(results, expected):
    """By the median, since in a few frames rounding moves a region by a pixel, and the answer with it."""
    apart_mm = []
    for ours, theirs in zip(results, expected, strict=True):
        assert [hand.side for hand in ours.hands] == [hand.side for hand in theirs.hands]
        for a, b in zip(ours.hands, theirs.hands, strict=True):
            apart_mm.append(max(mean_mm(a.joints, b.joints), mean_mm(a.vertices, b.vertices)))
    print(f"{len(apart_mm)} hands: median {np.median(apart_mm):.2f} mm, at most {max(apart_mm):.2f} mm")
    assert len(apart_mm) > 0.8 * len(expected)
    assert np.median(apart_mm) < 0.5
    assert max(apart_mm) < (4 if HAS_GPU else 0.5)


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
@pytest.mark.parametrize("kind", GPU_KINDS)
def test_the_kernel_equals_the_cpus(depth, camera, kind):
    gpu, image = Device("cuda"), View.of(Frame(depth), camera).depth
    cube, stream = Cube.facing(np.array([-0.08, 0, 0.46]), 0.26, down=np.array([0.3, 1, 0])), gpu.stream()
    expected = VOXELIZERS[kind](image, cube).ravel()
    frame, out = gpu.allocate(depth.size, np.uint16, False), gpu.allocate(expected.size, np.float32, False)
    gpu.copy(frame, depth.ravel().copy(), stream)
    gpu.voxelize(image, cube, kind, frame, out, stream)
    gpu.record(stream).synchronize()
    assert np.isclose(out.in_numba().copy_to_host(), expected, rtol=1e-3, atol=1e-3).mean() > 0.995


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
def test_a_captured_graph_reads_what_its_arrays_hold_at_each_launch():
    gpu = Device("cuda")
    stream, source, target = gpu.stream(), *(gpu.allocate(4, np.float32, False) for _ in range(2))
    launch = gpu.captured(lambda: gpu.copy(target, source, stream), stream)
    for value in (1, 2):
        gpu.copy(source, np.full(4, value, np.float32), stream)
        launch()
        gpu.record(stream).synchronize()
        assert target.in_numba().copy_to_host().tolist() == [value] * 4


def test_one_at_a_time(case):
    estimator, frames, expected = case
    assert_same([estimator.estimate(frame, mesh=True) for frame in frames], expected)


def test_in_one_batch(case):
    estimator, frames, expected = case
    assert_same(estimator.answer_all([Request(frame, None, Options(mesh=True)) for frame in frames]), expected)


def test_under_64_concurrent_callers(case):
    (estimator, frames, expected), rounds = case, 12 if HAS_GPU else 4
    with ThreadPoolExecutor(64) as pool:
        results = list(pool.map(lambda frame: estimator.estimate(frame, mesh=True), frames * rounds))
    assert_same(results, expected * rounds)


@pytest.mark.parametrize("model", ["depth", "color"])
def test_the_benchmark_runs_on_a_cpu(model):
    assert benchmark.report(model, "cpu").startswith(f"{model} on cpu (cpu): a mesh in ")


def test_the_benchmark_counts_the_time_that_kernels_share():
    assert benchmark.overlap_share([(0, 4), (2, 6), (3, 4), (10, 12)]) == 0.25
