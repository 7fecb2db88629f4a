"""Keeping Python's garbage collector from walking millions of objects that all stay."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_seldom() -> None:
    """For a whole command: its imports alone make most of a million objects."""
    gc.set_threshold(200_000, 50, 100)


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
