"""Knowing a picture by its content, without reading every file again on each run."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from captioner.datasets.names import world_name
from captioner.errors import CaptionerError
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import batched, load_ahead


def digest_files(paths: Sequence[Path], memo_folder: Path) -> list[str | ImageError]:
    """Each file's SHA-256, or why it cannot be read. A file is read again once its size or either time changes."""
    memo_folder.mkdir(parents=True, exist_ok=True)
    memo_file = memo_folder / "digests.sqlite"
    stamps = [_stamp(path) for path in paths]
    try:
        with closing(sqlite3.connect(memo_file, timeout=600)) as memo:
            memo.execute("CREATE TABLE IF NOT EXISTS digests (stamp BLOB PRIMARY KEY, digest TEXT) WITHOUT ROWID")
            rows = (memo.execute("SELECT digest FROM digests WHERE stamp = ?", [stamp]).fetchone() for stamp in stamps)
            digests: dict[int, str | ImageError] = {index: row[0] for index, row in enumerate(rows) if row}
            unread = [index for index in range(len(paths)) if index not in digests]
            read = load_ahead(lambda index: _digest(paths[index]), unread)
            for group in batched(tqdm(read, "Reading", len(unread), leave=False, disable=None, delay=1), 2000):
                digests.update(group)
                with memo:
                    memo.executemany(
                        "INSERT OR REPLACE INTO digests VALUES (?, ?)",
                        [(stamps[index], digest) for index, digest in group if isinstance(digest, str)],
                    )
    except sqlite3.Error as error:
        raise CaptionerError(f"{memo_file}: {error}; free some space or delete this file") from error
    return [digests[index] for index in range(len(paths))]


def identities(path: Path, digest: str) -> list[int]:
    """64-bit marks by which a picture is known again: its content, and its name where that is unique in the world."""
    names = filter(None, (digest, world_name(path.name)))
    return [int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True) for name in names]


def _stamp(path: Path) -> bytes | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return os.fsencode(f"{path.absolute()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}")


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error
