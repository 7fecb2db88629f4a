"""The forms with a file beside each picture."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.pictures.loading import ImageError, blaming
from captioner.provenance import SUFFIX, read_sidecar
from captioner.results.candidates import Candidate, one_line
from captioner.results.writer import OVERWRITE, REDO, Finder, Slot, Writer, is_picture, read_state, refuse_collisions
from captioner.results.xmp import Xmp, embedded_description


class SidecarWriter(Writer):
    @staticmethod
    @abstractmethod
    def sidecar(picture: Path) -> Path: ...

    def pending(self, find: Finder) -> Iterator[Path]:
        def without_sidecars() -> Iterator[Path]:
            return (path for path in find() if not _is_sidecar(path))

        self.refuse_shared_sidecars(without_sidecars)
        return super().pending(without_sidecars)

    def refuse_shared_sidecars(self, find: Finder) -> None:
        """Only a sidecar whose name drops the picture's suffix can be shared."""

    def _refuse_mixing(self, find: Finder) -> None:
        for path in () if self.job.redo else find():
            latest = self._origin(path, None)
            if not latest or (latest.digest and not self._differences(latest)):
                continue  # The usual case, which needs no sidecar to be read.
            origin = self._standing_origin(path)
            if origin and not origin.by_model and not origin.digest:
                raise CaptionerError(
                    "an earlier run with ",
                    OVERWRITE,
                    f" stopped before it replaced the caption of {path}; add ",
                    OVERWRITE,
                    " to start again, or ",
                    REDO,
                    " to keep the captions that people wrote",
                )
            if origin and self._differences(origin):
                raise self._mixing(path, origin)

    def _slot(self, path: Path) -> Slot:
        return Slot(path.parent / SUFFIX, self.sidecar(path).name if path.name else "")

    def _save(self, path: Path, content: bytes, *, durable: bool) -> None:
        # A link may lead into a store that others share, such as a download cache, so the link itself is replaced.
        with atomic_write(self.sidecar(path), durable=durable, follow_link=False) as file:
            file.write(content)


class TxtWriter(SidecarWriter):
    @staticmethod
    def sidecar(picture: Path) -> Path:
        return picture.with_suffix(".txt")

    def refuse_shared_sidecars(self, find: Finder) -> None:
        refuse_collisions(find, self._key, ".txt file")

    def held(self, path: Path) -> str | None:
        if not _is_there(sidecar := self.sidecar(path)):
            return None
        with blaming(sidecar):
            return read_sidecar(sidecar)

    def _store(self, path: Path, candidates: Sequence[Candidate]) -> None:
        if path.suffix.lower() == ".txt":
            raise ImageError(f"{path} is a picture, which its own caption would replace; rename it")
        if candidates:
            self._save(path, f"{one_line(candidates[0].text)}\n".encode(errors="replace"), durable=False)
        else:
            self.sidecar(path).unlink(missing_ok=True)

    def _key(self, path: Path) -> str:
        """`A.png` and `a.jpg` collide only on a disk that ignores case, as those of macOS and Windows do."""
        sidecar, twin = self._locate(self.sidecar(path)), path.with_name(path.name.swapcase())
        return sidecar.casefold() if twin.exists() and path.exists() and twin.samefile(path) else sidecar


class XmpWriter(SidecarWriter):
    """A new sidecar hides what was there: `photo.xmp` in Immich, and the picture's own description in any library.

    So it starts as a copy of the former, and the latter counts as the picture's caption.
    """

    @staticmethod
    def sidecar(picture: Path) -> Path:
        return picture.with_name(f"{picture.name}.xmp")

    def held(self, path: Path) -> str | None:
        xmp = self._read(path)
        return (xmp and xmp.description()) or embedded_description(path)

    def _store(self, path: Path, candidates: Sequence[Candidate]) -> None:
        existing = self._read(path)
        if candidates or (existing and existing.description()):
            xmp = existing or Xmp()
            xmp.describe(one_line(candidates[0].text) if candidates else "", partial(self._is_recorded, path))
            self._save(path, xmp.to_bytes(), durable=existing is not None)  # Its other content cannot be made again.

    def _check_persons_caption(self, path: Path, held: str) -> None:
        """Photo libraries edit the description alone, which would leave the model's words as the alt text."""
        super()._check_persons_caption(path, held)
        xmp = Xmp.read(self.sidecar(path)) if self._origin(path, None) and _is_there(self.sidecar(path)) else None
        if xmp and xmp.update_alt_text(held, partial(self._is_recorded, path)):
            self._record(path, held, read_state(path), by_model=False)  # So that it follows the next edit too.
            self._save(path, xmp.to_bytes(), durable=True)

    def _is_recorded(self, path: Path, text: str) -> bool:
        return self._origin(path, text) is not None

    def _read(self, path: Path) -> Xmp | None:
        names = (self.sidecar(path), path.with_suffix(".xmp"), path.with_suffix(".XMP"))
        return Xmp.read(file) if (file := next(filter(_is_there, names), None)) else None


def _is_sidecar(path: Path) -> bool:
    """A shell's `*` also names the sidecars of an earlier run."""
    return path.name.lower().endswith((".txt", ".xmp", SUFFIX)) and path.is_file() and not is_picture(path)


def _is_there(sidecar: Path) -> bool:
    if os.path.lexists(sidecar) and not sidecar.is_file():
        raise ImageError(f"{sidecar} is not a file, so it cannot hold a caption; move it away")
    return os.path.lexists(sidecar)
