import subprocess
import sys

import pytest

from handvox.system.cores import usable_cores

MODULE = """
from handvox.numerics.arrays import kernel

@kernel
def double(value):
    return 2 * value

def call():
    double(1)
"""
PROGRAM = """
from doubling import call, double
from handvox.numerics import compiling

with compiling.compiled_aside(double, call):
    started = len(compiling._compiling)
    compiling.wait_for(double)
    print(started, double(4), len(double.stats.cache_hits))
"""


@pytest.mark.skipif(usable_cores() < 2, reason="there is no second core")
def test_a_second_process_compiles_a_kernel_only_while_the_cache_lacks_it(tmp_path):
    (tmp_path / "doubling.py").write_text(MODULE)
    runs = [subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True) for _ in range(2)]
    assert [run.split() for run in runs] == [["1", "8", "1"], ["0", "8", "1"]]
