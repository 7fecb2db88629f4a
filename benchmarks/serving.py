"""The server under load, on loopback, beside the same model captioning the same pictures as a folder."""

import mmap
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from os import environ
from pathlib import Path

import captioner as api
from benchmarks.pictures import PICTURES, make_photos
from benchmarks.timing import Measurement, take_turns
from captioner.cli.memory import reuse_freed_memory

CLIENTS = 16
LONE_REQUESTS = 16
MEMORY_REQUESTS = 10_000


@contextmanager
def server(model: Path, device: str) -> Iterator[tuple[int, int]]:
    """A server of our own, on a free port. Gives its port and its process id."""
    command = [sys.executable, "-m", "captioner", "serve", "--port=0", f"--model={model}", f"--device={device}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**environ, "CAPTIONER_TOKEN": ""}) as child:
        try:
            said = ""
            for line in child.stderr or ():
                said += line
                if port := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield int(port[1]), child.pid
                    return
            raise RuntimeError(said)
        finally:
            child.terminate()


def post_all(port: int, pictures: Sequence[bytes], clients: int) -> None:
    """Each client keeps one connection, and sends the next picture as soon as it has its answer."""
    remaining = iter(pictures)

    def client(_: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            for picture in remaining:
                connection.request("POST", "/caption", picture)
                response = connection.getresponse()
                answer = response.read()
                if response.status != 200:
                    raise RuntimeError(f"{response.status}: {answer!r}")

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))


def resident_mb(process: int) -> float:
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * mmap.PAGESIZE / 1e6


def run(model: Path, device: str, repeats: int, scratch: Path, count: int = PICTURES) -> Iterator[Measurement]:
    reuse_freed_memory()  # As `captioner caption` does, so that the baseline is no slower than that command.
    photos = make_photos(scratch / "served", count, (640, 480))
    pictures, loaded = [photo.read_bytes() for photo in photos], api.load(model, device=device)
    with server(model, device) as (port, _):
        calls = {
            "served": lambda: post_all(port, pictures, CLIENTS),
            "folder": lambda: loaded.caption(photos),
            "served alone": lambda: post_all(port, pictures[:LONE_REQUESTS], 1),
            "called alone": lambda: [loaded.caption(photo) for photo in photos[:LONE_REQUESTS]],
        }
        seconds = take_turns(calls, repeats)
    served, folder = count / seconds["served"], count / seconds["folder"]
    work = f"`serve`, {CLIENTS} clients"
    yield Measurement(work, f"{served:.1f} pictures/s", f"as a folder: {folder:.1f}", f"{served / folder:.2f}x")
    alone, called = (1000 * seconds[name] / LONE_REQUESTS for name in ("served alone", "called alone"))
    yield Measurement("`serve`, a lone request", f"{alone:.0f} ms", f"Python API: {called:.0f} ms")


def memory(model: Path, device: str, scratch: Path, requests: int = MEMORY_REQUESTS) -> Iterator[Measurement]:
    """On Linux. The first tenth of the requests lets the server meet its batch sizes, whose kernels are cached."""
    pictures = [photo.read_bytes() for photo in make_photos(scratch / "served-long", CLIENTS, (640, 480))]
    tenth, sizes = list(islice(cycle(pictures), requests // 10)), []
    with server(model, device) as (port, process):
        for _ in range(10):
            post_all(port, tenth, CLIENTS)
            sizes.append(resident_mb(process))
    work, early = f"`serve`, memory after {requests:,} requests", f"after {len(tenth):,}: {sizes[0]:.0f} MB"
    yield Measurement(work, f"{sizes[-1]:.0f} MB", early, f"{sizes[-1] / sizes[0]:.2f}x")
