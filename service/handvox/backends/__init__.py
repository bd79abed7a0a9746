"""Backends, by name."""

import logging
import os

from handvox.backends.base import Backend
from handvox.backends.cpu import CpuBackend
from handvox.bundle import Bundle
from handvox.errors import BadOptionError, UnavailableError

_NOT_BUILT = ("cuda", "onnx-cuda", "tensorrt")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    """How many frames to work on at once. Past eight, Python's share of each frame is the limit."""
    return min(usable_cores(), 8)


def load_backend(name: str, bundle: Bundle, threads: int | None = None) -> Backend:
    """`threads` work on each frame. The networks are too small to gain from more than four."""
    if name in _NOT_BUILT:
        raise UnavailableError(f"this release has no {name} backend; use --backend cpu")
    if name not in ("auto", "cpu", "cpu-fp32"):
        raise BadOptionError(f"backend must be auto, cpu or cpu-fp32, not {name!r}")
    if name == "auto":
        logging.getLogger("handvox").info("backend auto chose cpu")
    return CpuBackend(bundle, threads or min(usable_cores(), 4), quantized=name != "cpu-fp32")
