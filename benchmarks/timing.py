"""Timing calls and whole processes."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

# A process inherits its parent's peak memory, so each is started by a small one and not by this large one.
LAUNCHER = """
import os, signal, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
_, status, usage = os.wait4(child, 0)
print("\\n", time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=sys.stderr)
"""


class Measurement(NamedTuple):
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


def python(*arguments: str | Path, stop_when: Callable[[], bool] | None = None) -> Process:
    """Run Python once, from cold. It is interrupted once `stop_when`, if given, is true."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *arguments]
        with subprocess.Popen(command, stdout=output, stderr=errors) as process:
            while stop_when and process.poll() is None:
                if stop_when():
                    process.terminate()
                    break
                time.sleep(0.05)
        output.seek(0)
        errors.seek(0)
        *messages, measured = errors.read().decode(errors="replace").splitlines()
        seconds, peak, status = map(float, measured.split())
        if status != (130 if stop_when else 0):
            raise RuntimeError("\n".join(messages))
        return Process(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), output.read())


def captioner(*arguments: str | Path, stop_when: Callable[[], bool] | None = None) -> Process:
    return python("-m", "captioner", *arguments, stop_when=stop_when)
