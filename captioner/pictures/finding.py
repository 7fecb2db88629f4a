"""Finding the pictures in files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from captioner.pictures import STANDARD_INPUT

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif"}
)
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def find_images(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the pictures in files and folders lazily, each once, in order of name.

    A path that is no folder is yielded whatever it is, as is a folder that cannot be listed: loading names the fault.
    """
    walked: set[str] = set()  # Real paths of folders. Their files are not remembered, which keeps memory flat.
    named: set[tuple[str, str]] = set()

    def walk(folder: Path) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in walked:
            return
        walked.add(real)
        try:
            with os.scandir(folder) as entries:
                listing = sorted((entry.name, _is_folder(entry)) for entry in entries if not _is_litter(entry.name))
        except OSError:
            yield folder
            return
        for name, is_folder in listing:
            if is_folder:
                yield from walk(folder / name)
            elif _is_picture(name) and (real, name) not in named:
                yield folder / name

    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on an overlong path.
            yield from walk(path)
            continue
        parent = os.path.realpath(path.parent)
        found = parent in walked and _is_picture(path.name) and os.path.lexists(path)
        if not found and (parent, path.name) not in named:
            named.add((parent, path.name))
            yield path


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def _is_picture(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES and not _is_litter(name)
