"""Bounding the memory that threads take together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Threads wait, in turn, until their share is free. A share larger than the whole budget goes ahead alone."""

    def __init__(self, total: int) -> None:
        self._total, self._used = total, 0
        self._next_in_turn, self._changed = threading.Lock(), threading.Condition()

    @contextmanager
    def take(self, share: int) -> Iterator[None]:
        with self._next_in_turn, self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + share <= self._total)
            self._used += share
        try:
            yield
        finally:
            with self._changed:
                self._used -= share
                self._changed.notify_all()
