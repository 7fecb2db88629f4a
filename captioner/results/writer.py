"""What every writer does, and the one that writes a file for each picture."""

import os
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from captioner.atomic import atomic_write
from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError
from captioner.pictures.finding import IMAGE_SUFFIXES
from captioner.pictures.loading import ImageError, load_image
from captioner.results.candidates import Candidate, one_line

Finder = Callable[[], Iterable[Path]]  # A function, so that a writer can look through the pictures more than once.


class Writer(ABC):
    def __init__(self, output: Path | None, overwrite: bool, top: int) -> None:
        self.output, self.overwrite, self.top = output, overwrite, top
        self.skipped = 0  # Grows as the iterator from `pending` advances.
        self._real = lru_cache(maxsize=256)(os.path.realpath)

    def pending(self, find: Finder) -> Iterator[Path]:
        """Raise at once if the run cannot work. Otherwise give, lazily, the pictures that no earlier run did."""
        self.skipped = 0
        return filter(self._is_pending, find())

    @abstractmethod
    def write(self, path: Path, candidates: Sequence[Candidate]) -> None:
        """Save a picture's captions, best first. They are flushed before this returns."""

    def close(self) -> None:  # noqa: B027 - Sidecars leave nothing open.
        pass

    @abstractmethod
    def _is_done(self, path: Path) -> bool: ...

    def _is_pending(self, path: Path) -> bool:
        done = self._is_done(path)
        self.skipped += done
        return not done

    def _locate(self, path: Path) -> str:
        """One spelling for each picture. A linked file keeps its own name, as it does in `find_images`."""
        folder, name = os.path.split(path)
        place = os.path.normcase(self._real(folder) + os.sep + name)
        return unicodedata.normalize("NFC", place) if sys.platform == "darwin" else place  # Two spellings of an accent.


def is_picture(path: Path) -> bool:
    """A shell's `*` also names files that will only fail, such as the sidecars themselves."""
    try:
        return path.suffix.lower() in IMAGE_SUFFIXES or bool(load_image(path, (1, 1)))
    except ImageError:
        return False


def refuse_collisions(find: Finder, key: Callable[[Path], ImageId], shared: str) -> None:
    seen: set[ImageId] = set()
    for path in filter(is_picture, find()):
        if (taken := key(path)) in seen:
            first = next(other for other in filter(is_picture, find()) if key(other) == taken)
            raise CaptionerError(f"{first} and {path} would share one {shared}; rename one, or use --format csv")
        seen.add(taken)


class SidecarWriter(Writer):
    def pending(self, find: Finder) -> Iterator[Path]:
        refuse_collisions(find, self._key, ".txt file")
        return super().pending(find)

    def write(self, path: Path, candidates: Sequence[Candidate]) -> None:
        if path.suffix.lower() == ".txt":
            raise CaptionerError(f"{path} is a picture, which its own caption would replace; rename it")
        if not self._is_done(path):  # Asked again: the user may have written one meanwhile.
            with atomic_write(path.with_suffix(".txt"), durable=False) as file:
                file.write(f"{one_line(candidates[0].text)}\n".encode())

    def _key(self, path: Path) -> str:
        """`A.png` and `a.jpg` collide only on a disk that ignores case, as those of macOS and Windows do."""
        sidecar, twin = self._locate(path.with_suffix(".txt")), path.with_name(path.name.swapcase())
        return sidecar.casefold() if twin.exists() and path.exists() and twin.samefile(path) else sidecar

    def _is_done(self, path: Path) -> bool:
        return not self.overwrite and os.path.isfile(path) and os.path.lexists(path.with_suffix(".txt"))  # noqa: PTH113
