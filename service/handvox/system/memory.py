"""When freed memory goes back to the system. Only glibc is told."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_frames() -> None:
    """glibc would give each frame's buffers back, and pay a page fault for every 4 KiB of the next."""
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, 64 * 2**20)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 8 * 2**20)


def give_back_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
