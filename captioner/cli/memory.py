"""Spending less time on managing memory: in Python's garbage collector, and in the kernel's page faults.

All of this changes the whole process, so only a command may do it.
"""

import atexit
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # From malloc.h.
MADV_HUGEPAGE = 14  # From mman.h. Some builds of Python lack it in `mmap`.
HEAP_IN_HUGE_PAGES = 500 << 20


@cache
def reuse_freed_memory(*, in_all_threads: bool = False) -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again at the next layer."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 29)
        if in_all_threads:  # A model that runs in a thread would otherwise get small heaps of its own.
            libc.mallopt(M_ARENA_MAX, 1)
        # Faulting weights in 4 kB at a time is most of a model's loading. The heap keeps this stretch, still untouched.
        libc.valloc.restype = ctypes.c_void_p
        stretch = ctypes.c_void_p(libc.valloc(HEAP_IN_HUGE_PAGES))
        libc.madvise(stretch, HEAP_IN_HUGE_PAGES, MADV_HUGEPAGE)
        libc.free(stretch)


@cache
def collect_seldom() -> None:
    """For a whole command: its imports alone make most of a million objects."""
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)  # Python would otherwise go over them all, several times, on its way out.


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """For work that builds a data set's worth of records and drops none."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
