"""What every writer does: decide which pictures need a caption, and record what each caption was made from."""

import errno
import os
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError, Setting
from captioner.pictures.digests import digest_file
from captioner.pictures.finding import IMAGE_SUFFIXES
from captioner.pictures.loading import ImageError, load_image
from captioner.provenance import Ledger, Origin, record_origins
from captioner.results.candidates import Candidate, Correction, one_line

Finder = Callable[[], Iterable[Path]]  # A function, so that a writer can look through the pictures more than once.
OVERWRITE, REDO = Setting("overwrite", True), Setting("redo", True)


@dataclass(frozen=True)
class CaptionJob:
    recipe: Mapping[str, Any] = field(default_factory=dict)  # The model's digest, and the settings, by name.
    redo: bool = False  # Replace every caption that a model wrote.
    min_confidence: float = 0.0


class Slot(NamedTuple):
    """Where the origins of a picture's caption are recorded."""

    ledger: Path
    key: str


class FileState(NamedTuple):
    stamp: str = ""
    digest: str = ""


class Writer(ABC):
    def __init__(self, output: Path | None, overwrite: bool, top: int, job: CaptionJob) -> None:
        self.output, self.overwrite, self.top, self.job = output, overwrite, top, job
        # These grow as the iterator from `pending` advances, and with each `write`.
        self.skipped = self.kept_from_people = self.doubtful = 0
        self.problems: list[CaptionerError] = []
        self._real = lru_cache(maxsize=256)(os.path.realpath)
        self._ledger = lru_cache(maxsize=64)(Ledger)
        self._states: dict[Path, FileState] = {}  # Of the pending pictures, from before they were decoded.
        self._to_mark: Finder | None = None

    def pending(self, find: Finder) -> Iterator[Path]:
        """Raise at once if the run cannot work. Otherwise give, lazily, the pictures that need a caption."""
        if not self.overwrite:
            self._refuse_mixing(find)
        self._to_mark = find if self.overwrite or self.job.redo else None
        return filter(self._is_pending, find())

    def write(self, path: Path, candidates: Sequence[Candidate]) -> bool:
        """Save a picture's captions, best first, unless they are too doubtful. Return whether they were saved."""
        if self._to_mark:  # Not sooner: a run that fails to start should change nothing.
            self._mark_for_replacing(self._to_mark)
            self._to_mark = None
        best, state = candidates[0], self._states.pop(path, FileState())
        is_sure = best.confidence >= self.job.min_confidence
        try:
            held = self.held(path)  # Asked again: a person may have written one meanwhile.
            if held is not None and not (self.overwrite and is_sure) and not self._is_by_model(path, held):
                self._record(path, held, state, by_model=False)
                return False
            self._record(path, one_line(best.text), state, recipe=dict(self.job.recipe), confidence=best.confidence)
            self._store(path, candidates[: self.top] if is_sure else [])
        except ImageError as error:
            self.problems.append(error)
            return False
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            self.problems.append(ImageError(f"{path}: its name is too long to have a sidecar; shorten it"))
            return False
        self.doubtful += not is_sure
        return is_sure

    def correct(self, path: Path, caption: str) -> str | None:
        """Save a person's caption. Return the text that it replaces, if that was no model's."""
        held, caption = self.held(path), one_line(caption)
        replaced = held if held and held != caption and not self._is_by_model(path, held) else None
        state = read_state(path)
        for text in [replaced, caption] if replaced else [caption]:
            self._record(path, text, state, by_model=False)
        if held != caption:
            self._store(path, [Correction(caption)])
        return replaced

    def close(self) -> None:  # noqa: B027 - Sidecars leave nothing open.
        pass

    @abstractmethod
    def held(self, path: Path) -> str | None:
        """The picture's caption in the output, if it has one."""

    @abstractmethod
    def _slot(self, path: Path) -> Slot | None:
        """None for a stream, which no run can continue."""

    @abstractmethod
    def _store(self, path: Path, candidates: Sequence[Candidate]) -> None:
        """Add or replace the picture's caption. With no candidates, remove it."""

    @abstractmethod
    def _refuse_mixing(self, find: Finder) -> None:
        """Raise if this run would leave captions of two models or settings side by side."""

    def _is_pending(self, path: Path) -> bool:
        if self._slot(path) is None or not os.path.isfile(path):  # noqa: PTH113 - Loading it will name the fault.
            return True
        try:
            verdict = "due" if self.overwrite else self._judge(path)
        except ImageError as error:
            self.problems.append(error)
            return False
        if verdict == "due":
            self._states[path] = read_state(path)
        self.doubtful += verdict == "doubtful"
        self.skipped += verdict in ("current", "by a person")
        self.kept_from_people += verdict == "by a person"
        return verdict == "due"

    def _judge(self, path: Path) -> Literal["due", "current", "doubtful", "by a person"]:
        held = self.held(path)
        origin = self._origin(path, held)
        if held is not None and not (origin and origin.by_model):
            self._check_persons_caption(path, held)
            return "by a person"
        if self.job.redo or not origin or self._differences(origin) or _has_changed(path, origin):
            return "due"
        if origin.confidence < self.job.min_confidence:
            return "doubtful" if held is None else "due"
        return "due" if held is None else "current"

    def _check_persons_caption(self, path: Path, held: str) -> None:
        """It is kept in any case. If its picture has changed, that is said once."""
        if (latest := self._origin(path, None)) and _has_changed(path, latest):
            if latest.digest:
                self.problems.append(CaptionerError(f"{path} has changed, but its caption is a person's; check it"))
            self._record(path, held, read_state(path), by_model=False)

    def _mixing(self, picture: object, origin: Origin) -> CaptionerError:
        return CaptionerError(
            f"the caption of {picture} was made with another ",
            Setting(self._differences(origin)[0]),
            "; use the same again, or add ",
            REDO,
            " to replace every caption that no person has edited",
        )

    def _differences(self, origin: Origin) -> list[str]:
        return [name for name, value in self.job.recipe.items() if origin.recipe.get(name, value) != value]

    def _mark_for_replacing(self, find: Finder) -> None:
        """So that a run which is killed halfway is not taken for done. This also keeps each replaced text."""
        for path in find():
            try:
                held = self.held(path)
            except ImageError:
                continue
            if held is not None and ((by_model := self._is_by_model(path, held)) or self.overwrite):
                self._record(
                    path, held, FileState(), by_model=by_model, recipe=dict(self.job.recipe) if by_model else {}
                )

    def _origin(self, path: Path, caption: str | None) -> Origin | None:
        """Of this caption, or with None of the picture's latest."""
        if (slot := self._slot(path)) is None:
            return None
        ledger = self._ledger(slot.ledger)
        return ledger.latest(slot.key) if caption is None else ledger.origin_of(slot.key, caption)

    def _standing_origin(self, path: Path) -> Origin | None:
        try:
            return None if (held := self.held(path)) is None else self._origin(path, held)
        except ImageError:
            return None

    def _is_by_model(self, path: Path, caption: str) -> bool:
        origin = self._origin(path, caption)
        return origin is not None and origin.by_model

    def _record(self, path: Path, caption: str, state: FileState, **details: Any) -> None:
        if slot := self._slot(path):
            record_origins(slot.ledger, [Origin(slot.key, caption, **state._asdict(), **details)])

    def _locate(self, path: Path) -> str:
        """One spelling for each picture. A linked file keeps its own name, as it does in `find_images`."""
        folder, name = os.path.split(path)
        place = os.path.normcase(self._real(folder) + os.sep + name)
        return unicodedata.normalize("NFC", place) if sys.platform == "darwin" else place  # Two spellings of an accent.


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def read_state(path: Path) -> FileState:
    try:
        return FileState(_stamp(path), digest_file(path)[:32])
    except (OSError, ImageError):
        return FileState()


def _has_changed(path: Path, origin: Origin) -> bool:
    return not origin.digest or (_stamp(path) != origin.stamp and read_state(path).digest != origin.digest)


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
            raise CaptionerError(
                f"{first} and {path} would share one {shared}; rename one, or use ", Setting("format", "csv")
            )
        seen.add(taken)
