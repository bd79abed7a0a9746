import os
import subprocess
import sys
from copy import copy
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handvox import HandEstimator
from handvox.backends.onnx_edits import in_half
from handvox.bundles.bundle import Bundle, digest
from handvox.errors import BadBundleError, UnavailableError
from handvox_export.rounding import rounded
from support import mean_mm


def test_the_fp16_graphs_are_valid_and_reproduce_the_reference(tmp_path):
    shipped = Bundle.open("depth")
    files = {file: in_half(shipped.read(file)) for file in shipped.graph_files().values()}
    for data in files.values():
        onnx.checker.check_model(data, full_check=True)  # every operator's types agree, as TensorRT demands
    convolutions = [node for node in onnx.load_from_string(files["pose.onnx"]).graph.node if node.op_type == "Conv"]
    assert sum(not node.output[0].endswith(".half") for node in convolutions) == 1  # the head
    files["reference.npz"] = shipped.read("reference.npz")
    for file, data in files.items():
        (tmp_path / file).write_bytes(data)
    half = HandEstimator(
        Bundle("half", tmp_path, shipped.manifest | {"files": {k: digest(v) for k, v in files.items()}}), "cpu"
    )
    half.backend.precision = "fp16"
    half.verify()


def test_8_bits_stay_near_32(hand, depth, camera):
    exact = HandEstimator(backend="cpu-fp32")
    exact.verify()
    assert 0 < mean_mm(exact.estimate(depth, camera, mesh=True).hands[0].vertices, hand.vertices) < 1


@given(st.integers(0, 10**6), st.sampled_from([64, 127]))
def test_rounding_errors_cancel_within_a_filter_and_a_second_rounding_changes_nothing(seed, most):
    filters = np.random.default_rng(seed).standard_t(3, (4, 40, 3, 3)).astype("f4")
    filters[0] = 0
    codes, scales = rounded(filters, most)
    errors = (codes - filters / scales).reshape(4, -1)
    assert abs(errors.cumsum(1)).max() < 0.501
    assert abs(codes.astype(int)).max((1, 2, 3)).tolist() == [0, most, most, most]
    np.testing.assert_array_equal(rounded(codes * scales, most)[0], codes)


def test_a_backend_that_is_off_the_reference_is_refused(estimator):
    shifted = copy(estimator.backend)
    shifted.voxelize = lambda *call: [np.roll(v, 2, 2) for v in estimator.backend.voxelize(*call)]
    with pytest.raises(BadBundleError, match="off the reference"):
        HandEstimator(backend=shifted).verify()


@pytest.mark.parametrize("backend", ["cuda", "tensorrt", "onnx-cuda"])
def test_a_missing_backend_is_refused_not_replaced(backend):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(UnavailableError, match=backend):
        HandEstimator(backend=backend)


def test_the_cuda_kernel_equals_the_cpu_kernel_under_the_simulator():
    script = Path(__file__).with_name("simulate_voxelizer.py")
    run = subprocess.run(
        [sys.executable, script], env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True
    )
    assert run.stdout.split() == ["same"] * 4, run.stderr
