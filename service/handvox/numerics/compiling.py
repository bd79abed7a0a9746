"""Compiling a large kernel in a second process, while the first compiles the others. Numba uses one core."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from handvox.system.cores import usable_cores

_compiling: dict[object, subprocess.Popen[bytes]] = {}


def _needs_compiling(kernel: Any) -> bool:
    """False too where there is no cache, through which another process could hand it over."""
    folder = kernel.stats.cache_path if hasattr(kernel, "stats") else None
    if folder is None:
        return False
    code = kernel.py_func.__code__
    return not any(Path(folder).glob(f"{Path(code.co_filename).stem}.{code.co_name}-{code.co_firstlineno}.*.nbc"))


@contextmanager
def compiled_aside(kernel: object, call_it: Callable[[], None]) -> Iterator[None]:
    """If the kernel is not in the cache, run a module's function `call_it` in another process to put it there."""
    if usable_cores() < 2 or not _needs_compiling(kernel):
        yield
        return
    # It leaves without unloading its modules, since the caller may be waiting.
    program = f"import os; from {call_it.__module__} import {call_it.__name__} as call; call(); os._exit(0)"
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-Pc", program], env=settings, stderr=subprocess.DEVNULL) as process:
        _compiling[kernel] = process
        try:
            yield
        finally:
            del _compiling[kernel]
            process.kill()


def wait_for(kernel: object) -> None:
    """Until no other process is compiling it. If that one fails, the caller compiles it as usual."""
    if process := _compiling.get(kernel):
        process.wait()
