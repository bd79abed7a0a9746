"""Skipped without a GPU. `make gpu-check` runs these."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from handvox import Camera, Frame, HandEstimator
from handvox.backends.device import Device
from handvox.bundles.bundle import SHIPPED
from handvox.demo import CLIP
from handvox.errors import UnavailableError
from handvox.estimator import Request
from handvox.frames.decode import decode_depth
from handvox.frames.view import View
from handvox.options import Options
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import GPU_KINDS, VOXELIZERS
from support import mean_mm

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("default"),
]


@pytest.fixture(scope="module")
def frames():
    """Real ones where HANDVOX_REAL_DATA has them, and otherwise the demo clip's."""
    real = Path(os.environ.get("HANDVOX_REAL_DATA", "")) / "real/sr305"
    folder = real if real.is_dir() else CLIP
    camera = Camera(**json.loads((folder / "camera.json").read_text()))
    return [Frame(decode_depth(path.read_bytes()), camera=camera) for path in sorted(folder.glob("*.png"))[:16]]


@pytest.fixture(scope="module", params=[path.name for path in sorted(SHIPPED.iterdir())])
def expected(request, frames):
    exact = HandEstimator(request.param, "cpu-fp32")
    return request.param, [exact.estimate(frame, mesh=True) for frame in frames]


@pytest.fixture(scope="module", params=["cuda", "tensorrt", "onnx-cuda"])
def on_gpu(request, expected):
    try:
        return HandEstimator(expected[0], request.param)
    except UnavailableError as error:
        if request.param == "cuda" or "failed" in str(error) or "cannot parse" in str(error):
            raise
        pytest.skip(str(error))


def assert_same(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        assert [hand.side for hand in ours.hands] == [hand.side for hand in theirs.hands]
        for a, b in zip(ours.hands, theirs.hands, strict=True):
            assert max(mean_mm(a.joints, b.joints), mean_mm(a.vertices, b.vertices)) < 0.5


@pytest.mark.parametrize("kind", GPU_KINDS)
def test_the_kernel_equals_the_cpus(depth, camera, kind):
    gpu, image = Device("cuda"), View.of(Frame(depth), camera).depth
    cube, stream = Cube.facing(np.array([-0.08, 0, 0.46]), 0.26, down=np.array([0.3, 1, 0])), gpu.stream()
    expected = VOXELIZERS[kind](image, cube).ravel()
    frame, out = gpu.allocate(depth.size, np.uint16, False), gpu.allocate(expected.size, np.float32, False)
    gpu.copy(frame, depth.ravel().copy(), stream)
    gpu.voxelize(image, cube, kind, frame, out, stream)
    gpu.record(stream).synchronize()
    assert np.isclose(out.copy_to_host(), expected, rtol=1e-3, atol=1e-3).mean() > 0.995


def test_one_at_a_time(on_gpu, frames, expected):
    assert_same([on_gpu.estimate(frame, mesh=True) for frame in frames], expected[1])


def test_in_one_batch(on_gpu, frames, expected):
    assert_same(on_gpu.answer_all([Request(frame, None, Options(mesh=True)) for frame in frames]), expected[1])


def test_under_64_concurrent_callers(on_gpu, frames, expected):
    with ThreadPoolExecutor(64) as pool:
        assert_same(list(pool.map(lambda frame: on_gpu.estimate(frame, mesh=True), frames * 12)), expected[1] * 12)
