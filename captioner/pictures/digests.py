"""Knowing a picture's file by its content, without reading every file again on each run."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from captioner.errors import CaptionerError
from captioner.pictures.appearance import measure_appearance
from captioner.pictures.loading import ImageError, open_picture_file, open_regular_file
from captioner.pictures.preprocessing import batched, load_ahead

_TABLES = """
    CREATE TABLE IF NOT EXISTS digests (stamp BLOB PRIMARY KEY, digest TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS looks (digest TEXT PRIMARY KEY, appearance BLOB) WITHOUT ROWID;
"""


class Content(NamedTuple):
    digest: str  # The file's SHA-256.
    appearance: bytes  # Empty if it was not measured.


def digest_files(paths: Sequence[Path], memo_folder: Path) -> list[str | ImageError]:
    """Each file's SHA-256, or why it cannot be read. A file is read again once its size or either time changes."""
    query = "SELECT digest, x'' FROM digests WHERE stamp = ?"
    contents = _remembered(paths, memo_folder, query, lambda path: Content(digest_file(path), b""))
    return [content if isinstance(content, ImageError) else content.digest for content in contents]


def measure_files(paths: Sequence[Path], memo_folder: Path) -> list[Content | ImageError]:
    """The same with each picture's appearance, which takes longer the first time."""

    def measure(path: Path) -> Content:
        with open_picture_file(path) as picture:
            return Content(picture.digest(), measure_appearance(picture))

    query = "SELECT digest, appearance FROM digests JOIN looks USING (digest) WHERE stamp = ?"
    return _remembered(paths, memo_folder, query, measure)


def digest_file(path: Path) -> str:
    with open_regular_file(path) as file:
        try:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        except OSError as error:
            raise ImageError(f"{path}: {error.strerror}") from error


def stamp(path: Path) -> bytes | None:
    """Changes whenever the file does."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return os.fsencode(f"{path.absolute()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}")


def _remembered(
    paths: Sequence[Path], memo_folder: Path, query: str, read: Callable[[Path], Content]
) -> list[Content | ImageError]:
    memo_folder.mkdir(parents=True, exist_ok=True)
    memo_file = memo_folder / "digests.sqlite"
    stamps = [stamp(path) for path in paths]
    try:
        with closing(sqlite3.connect(memo_file, timeout=600)) as memo:
            memo.executescript(_TABLES)
            rows = (memo.execute(query, [each]).fetchone() for each in stamps)
            contents: dict[int, Content | ImageError] = {index: Content(*row) for index, row in enumerate(rows) if row}
            unread = [index for index in range(len(paths)) if index not in contents]
            loaded = load_ahead(lambda index: read(paths[index]), unread)
            for group in batched(tqdm(loaded, "Reading", len(unread), leave=False, disable=None, delay=1), 2000):
                contents.update(group)
                good = {stamps[index]: content for index, content in group if isinstance(content, Content)}
                with memo:
                    digests = [(each, content.digest) for each, content in good.items() if each]
                    memo.executemany("INSERT OR REPLACE INTO digests VALUES (?, ?)", digests)
                    looks = [content for content in good.values() if content.appearance]
                    memo.executemany("INSERT OR REPLACE INTO looks VALUES (?, ?)", looks)
    except sqlite3.Error as error:
        raise CaptionerError(f"{memo_file}: {error}; free some space or delete this file") from error
    return [contents[index] for index in range(len(paths))]
