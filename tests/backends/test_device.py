import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# The bindings ask the driver for each function by name, so it needs only this one in C.
DRIVER = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **function) { *function = find(name); return 0; }
int cuInit(unsigned flags) { return 0; }
"""


@pytest.mark.skipif(not (find_spec("numba_cuda") and shutil.which("cc")), reason="needs numba-cuda and a C compiler")
def test_numba_cuda_serves_frames_from_several_threads_on_a_stand_in_driver(tmp_path):
    driver = tmp_path / "libcuda.so.1"
    build = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", driver]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("stand_in_driver.py")],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "NUMBA_CUDA_DRIVER": str(driver)},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""  # no event that is not ready is logged as an error
    report = json.loads(done.stdout)
    calls = report["calls"]
    assert (report["same"], report["name"]) == (True, "Stand-in")
    assert calls["cuLibraryLoadData"] == report["loaded_at_start"] == 2  # no request waits for a compilation
    assert min(calls["cuEventQuery"], calls["cuMemHostAlloc"], calls["cuStreamWaitEvent"]) > 1
    assert (calls["captured work"], calls["cuGraphLaunch"], calls["cuGraphExecDestroy"]) == (2, 3, 1)
