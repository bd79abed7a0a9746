"""How many cores, and how much memory, this process may use."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def quota_cores(cgroup: Path = _CGROUP) -> float:
    """A container's CPU limit, under cgroup v2 or v1. Infinite without one."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if (cgroup / names[0]).is_file():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return int(quota) / int(period) if quota.isdigit() else math.inf
    return math.inf


def quota_bytes(cgroup: Path = _CGROUP) -> float:
    """A container's memory limit, under cgroup v2 or v1. Infinite, or vast, without one."""
    for path in (cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes"):
        if path.is_file() and (limit := path.read_text().strip()).isdigit():
            return int(limit)
    return math.inf


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, quota_cores()))


def default_workers() -> int:
    """How many frames to work on at once. Past eight, Python's share of each frame is the limit."""
    return min(usable_cores(), 8)
