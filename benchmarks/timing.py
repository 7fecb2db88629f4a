"""Timing calls and whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str = ""
    ratio: str = ""


class Process(NamedTuple):
    seconds: float
    peak_mb: float  # Of the largest single process, children included.
    output: bytes


def take_turns(calls: Mapping[str, Callable[[], object]], repeats: int, *, warm_up: bool = True) -> dict[str, float]:
    """Each call's median seconds. Taking turns spreads the machine's moods evenly over them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + warm_up):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in times.items()}


def python(*arguments: str | Path) -> Process:
    """Run Python once, from cold."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().decode(errors="replace"))
    return Process(
        time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024), output
    )


def captioner(*arguments: str | Path) -> Process:
    return python("-m", "captioner", *arguments)
