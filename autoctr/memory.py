"""How much freed memory the process keeps. It only matters with glibc."""

import ctypes
import sys

import pyarrow as pa

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed() -> None:
    """glibc would return each step's tensors to the system, only to fault them in again on the next step."""
    _call_glibc("mallopt", M_TRIM_THRESHOLD, 1 << 30)
    _call_glibc("mallopt", M_MMAP_THRESHOLD, 1 << 28)


def release_freed() -> None:
    """After a stage on a large log, the allocators hold a gigabyte or more that the next one can't use."""
    pa.default_memory_pool().release_unused()
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
