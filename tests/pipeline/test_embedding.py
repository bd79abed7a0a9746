"""The library inside other programs: their processes, their clocks and their mistakes."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from handvox import Client, Frame, HandTracker
from handvox.errors import BadFrameError, BadOptionError
from handvox.server.settings import Settings

FORKING = """
import os, signal
from handvox import HandEstimator
estimator = HandEstimator(threads=2)
if os.fork() == 0:
    signal.alarm(120)
    estimator = HandEstimator(threads=2)
else:
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
UNWRITABLE = """
import tempfile, numpy
def refuse(*_, **__): raise PermissionError
tempfile.TemporaryFile = refuse  # by which Numba tries each folder
from handvox.numerics.geometry import inverted
assert inverted(numpy.eye(3, 4)[None] * 2)[0, 0, 0] == 0.5
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_worker_can_replace_its_estimator():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=300)


def test_kernels_run_where_nothing_can_be_written():
    subprocess.run([sys.executable, "-c", UNWRITABLE], check=True, timeout=300)


def test_an_estimator_can_be_pickled_for_a_spawned_worker(estimator, depth, camera, hand):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(estimator)).estimate(depth, camera).hands[0].joints, hand.joints
    )


@pytest.mark.parametrize("times", [[1.7e12], [0, 33e3, 66e3, 99e3]])
def test_a_stream_refuses_timestamps_that_are_not_seconds(estimator, depth, camera, times):
    tracker = HandTracker(estimator)
    for timestamp in times[:-1]:
        assert tracker.track(Frame(depth, timestamp), camera).hands
    with pytest.raises(BadFrameError, match="milliseconds"):
        tracker.track(Frame(depth, times[-1]), camera)


def test_a_reason_names_how_the_values_were_misread(estimator, color, depth, camera):
    misread = {
        "byte order": depth.byteswap(),
        "8-bit": (depth / depth.max() * 255).astype("u2"),
        "depth_unit": depth * 4,
    }
    for words, values in misread.items():
        assert words in estimator.estimate(values, camera).reason
    wood = np.full((64, 64, 3), (200, 150, 110), "u1")
    assert ["BGR" in color.estimate(pixels).reason for pixels in (wood, wood[..., ::-1])] == [False, True]


def test_a_key_with_a_newline_is_named():
    for make in (Client, Settings):
        with pytest.raises(BadOptionError, match="newline"):
            make(api_key="secret\n")


def test_ctrl_c_is_a_keyboard_interrupt_even_inside_a_kernels_call(estimator, depth, camera):
    def interrupt(frame, event, _):
        if event == "call" and frame.f_code.co_name == "_numba_unpickle":  # which a kernel calls to return an array
            raise KeyboardInterrupt

    estimator.estimate(depth, camera)
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            estimator.estimate(depth, camera)
    finally:
        sys.setprofile(None)
