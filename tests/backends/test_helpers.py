"""One frame's small jobs on several threads."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from handvox import HandEstimator, read_frames
from handvox.demo import SCENES
from handvox.system.helpers import shared_map

OUTLIVING = """
import threading
from handvox.system.helpers import shared_map

def late():
    threading.main_thread().join()
    print(shared_map(abs, [-1, -2, -3], 2))

threading.Thread(target=late).start()
"""


def test_items_are_worked_on_at_once_and_answered_in_order():
    together = threading.Barrier(3, timeout=60)
    assert shared_map(lambda item: (together.wait(), 2 * item)[1], range(6), 3) == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("bad", range(2))
def test_the_caller_gets_the_error_whichever_thread_raised_it(bad):
    together = threading.Barrier(2, timeout=60)
    with pytest.raises(ZeroDivisionError):
        shared_map(lambda item: (together.wait(), 1 / (item - bad)), range(2), 2)
    assert shared_map(abs, [-1, -2], 2) == [1, 2]


def test_a_thread_that_outlives_the_main_one_is_answered():
    assert subprocess.check_output([sys.executable, "-c", OUTLIVING], text=True, timeout=60) == "[1, 2, 3]\n"


def test_the_number_of_threads_changes_no_hand(estimator):
    threaded = HandEstimator(threads=3)
    for frame in read_frames(SCENES):
        (one,), (other,) = (each.estimate(frame, mesh=True).hands for each in (estimator, threaded))
        np.testing.assert_allclose(one.vertices, other.vertices, atol=1e-5)
