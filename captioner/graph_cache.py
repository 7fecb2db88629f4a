"""ONNX graphs that are built on first use and then kept. Nothing here imports torch.

A graph's file is named by a hash of all that it was built from, so it is never stale. It appears by renaming, and ends
in a checksum, by which a damaged one is found and built again.
"""

import hashlib
import logging
import mmap
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.paths import cache_root

log = logging.getLogger(__name__)
BUILDERS = ("torch", "torchvision", "timm", "onnx", "onnxscript")
MOST_KEPT = 8


class NoGraphError(CaptionerError):
    """A graph cannot be built or kept. torch can still do its work."""


def cached_graph(title: str, files: Iterable[Path], settings: object, build: Callable[[], bytes]) -> Path:
    """The file of the graph that `build` makes from these settings and files, among which is its own code."""
    key = hashlib.sha256(repr((title, settings, [*map(version, BUILDERS)])).encode())
    for source in sorted(files):
        key.update(source.read_bytes())
    file = cache_root() / "graphs" / f"{key.hexdigest()[:32]}.onnx"
    if not is_whole(file):
        _build_once(file, title, build)
    return file


def checksum(graph: bytes | memoryview) -> bytes:
    """What ends a file: ONNX's `doc_string`, field 6 of the protocol buffer, holding the CRC-32 of all before it."""
    return b"\x32\x0e" + f"crc32:{zlib.crc32(graph):08x}".encode()


def is_whole(file: Path) -> bool:
    """The file is mapped, since copying it would take longer than checking it."""
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            end = -len(checksum(b""))
            return content[end:] == checksum(memoryview(content)[:end])
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return False


def _build_once(file: Path, title: str, build: Callable[[], bytes]) -> None:
    from filelock import FileLock  # A start that finds its graph need not wait for it.

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=file.parent).close()  # Fail before the work, not after it.
        log.info("Preparing %s to run fast, once. It takes under a minute and is kept in %s", title, file.parent)
        with FileLock(file.with_suffix(".lock")):
            if not is_whole(file):  # Another process may have held the lock, and built it.
                graph = build()
                with atomic_write(file, durable=False) as stream:
                    stream.writelines([graph, checksum(graph)])
    except OSError as error:
        cause = f"{error.filename or file.parent}: {error.strerror}"
        raise NoGraphError(f"{cause}; set CAPTIONER_CACHE to a folder that can be written") from error
    _drop_oldest(file.parent)


def _drop_oldest(folder: Path) -> None:
    """Each upgrade leaves graphs behind that nothing will read again."""
    with suppress(OSError):
        for old in sorted(folder.glob("*.onnx"), key=lambda file: file.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
            old.with_suffix(".lock").unlink(missing_ok=True)
