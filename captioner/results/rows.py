"""What the forms with one row a picture share: adding to an earlier run's file, and replacing rows in it."""

import logging
import os
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from captioner.atomic import atomic_write, is_stream
from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError, Setting
from captioner.pictures import STANDARD_INPUT
from captioner.provenance import Ledger, Origin, record_origins
from captioner.results.candidates import Candidate, one_line
from captioner.results.moves import Missing, find_moves
from captioner.results.reading import SavedOutput, SavedRow
from captioner.results.sinks import FileSink, StreamSink
from captioner.results.writer import OVERWRITE, CaptionJob, Finder, Slot, Writer, is_picture

log = logging.getLogger(__name__)
REVISIONS_AT_ONCE = 200


class HeldRow(NamedTuple):
    image: ImageId  # As the file spells it.
    caption: str


class Revision(NamedTuple):
    old_caption: str
    candidates: Sequence[Candidate]  # Empty to remove the row.


class RowWriter(Writer):
    form: str
    closing = ""

    def __init__(self, output: Path | None, overwrite: bool, top: int, job: CaptionJob) -> None:
        super().__init__(output, overwrite, top, job)
        self._file = output if output and not is_stream(output) else None
        self._ledger_file = Ledger.beside(self._file) if self._file else None
        self._folder = Path(self._real(self._file.parent if self._file else ""))
        self._is_elsewhere = self._folder != Path(self._real(""))
        self._sink: FileSink | StreamSink | None = None
        self._rows: dict[ImageId, HeldRow] = {}  # By `_key`.
        self._revisions: dict[ImageId, Revision] = {}  # By the row's image.
        self._keep = 0  # How many bytes of the file stay.
        self._lead = self._opening()  # What must come before the next row.
        if self._file and self._file.exists() and not overwrite:
            try:
                if not (saved := SavedOutput(self._file)).is_blank:
                    self._resume(saved)
            except CaptionerError as error:
                raise UnusableOutput(
                    error, ". Choose another ", Setting("output"), ", or replace it with ", OVERWRITE
                ) from None

    def pending(self, find: Finder) -> Iterator[Path]:
        if self._rows:
            self._follow_moves(find)
            self._warn_of_missing()
        pending = super().pending(find)
        self._open()  # An output that cannot be written should fail before any work.
        return pending

    def held(self, path: Path) -> str | None:
        return row.caption if (row := self._rows.get(self._key(path))) else None

    def pictures(self) -> list[Path]:
        """Those that have a row, and those that were too doubtful for one."""
        origins = self._ledger(self._ledger_file).origins if self._ledger_file else {}
        keys = {str(row.image) for row in self._rows.values()}
        recorded = {key: self._picture(each[-1].picture or key) for key, each in origins.items() if each[-1].digest}
        named = (self._picture(row.image) for row in self._rows.values() if isinstance(row.image, str))
        return list({*named, *(path for key, path in recorded.items() if key in keys or os.path.lexists(path))})

    def close(self) -> None:
        if self._revisions:
            self._revise()
        if self._sink:
            self._sink.close(self._lead)

    def _opening(self) -> str:
        return ""

    @abstractmethod
    def _row(self, image: ImageId, candidates: Sequence[Candidate], old: str = "") -> str:
        """The row's text. Whatever a person added to the `old` text of this row is carried over."""

    @abstractmethod
    def _renamed(self, image: ImageId, old: str) -> str:
        """The `old` text of a row, with another picture in it."""

    def _key(self, path: Path) -> ImageId:
        """The same for a picture and its row, however either is spelt."""
        return self._locate(path)

    def _image(self, path: Path) -> ImageId:
        return row.image if (row := self._rows.get(self._key(path))) else self._name(path)

    def _slot(self, path: Path) -> Slot | None:
        return Slot(self._ledger_file, str(self._image(path))) if self._ledger_file else None

    def _store(self, path: Path, candidates: Sequence[Candidate]) -> None:
        image, old = self._image(path), self._rows.pop(self._key(path), None)
        if candidates and self._file:
            self._rows[self._key(path)] = HeldRow(image, one_line(candidates[0].text))
        if old:
            self._revisions[image] = Revision(old.caption, candidates)
            # Revising rewrites the whole file, so the larger it is, the more revisions wait for each other.
            if len(self._revisions) >= max(REVISIONS_AT_ONCE, len(self._rows) // 20):
                self._revise()
        elif candidates:
            self._append(self._row(image, candidates))
        elif self.overwrite and not self._keep:
            self._append("")  # The old rows must go even if no new one comes.

    def _append(self, row: str) -> None:
        lead, self._lead = self._lead, ""
        self._open().put(lead + row)

    def _follow_moves(self, find: Finder) -> None:
        """A row whose picture is gone passes to a picture that has the same content and no row."""
        assert self._ledger_file
        origins = self._ledger(self._ledger_file).origins
        missing: dict[ImageId, Missing] = {}
        for key, row in self._rows.items():
            last = next((each for each in reversed(origins.get(str(row.image), ())) if each.digest), None)
            if last and not os.path.lexists(path := self._picture(last.picture or last.key)):
                missing[key] = Missing(row.image, path.name, last.digest)
        newcomers = []
        for path in find() if missing else ():
            missing.pop(key := self._key(path), None)  # A number is its picture's key in any folder.
            if key not in self._rows:
                newcomers.append(path)
        if not (moves := find_moves(list(missing.values()), newcomers)):
            return
        images = {old: self._image(path) for old, (path, _) in moves.items()}
        moved = (
            replace(
                origin,
                key=str(images[old]),
                picture=origin.picture and self._name(path),
                stamp=state.stamp if origin.digest == state.digest else origin.stamp,
            )
            for old, (path, state) in moves.items()
            for origin in origins[str(old)]
        )
        record_origins(self._ledger_file, moved)
        self._ledger.cache_clear()
        self._rewrite(lambda row, old: self._renamed(images[row.image], old) if row.image in images else old)
        log.info("%d rows followed their pictures, which were moved or renamed.", len(moves))

    def _warn_of_missing(self) -> None:
        names = (row.image for row in self._rows.values() if isinstance(row.image, str) and row.image != "-")
        if gone := [name for name in names if not os.path.lexists(self._picture(name))]:
            log.warning("%s: %d rows name missing pictures, such as %s. They are kept.", self._file, len(gone), gone[0])

    def _revise(self) -> None:
        revisions, self._revisions = self._revisions, {}

        def revised(row: SavedRow, old: str) -> str:
            # A caption that someone has edited since this run read it is left alone.
            if (revision := revisions.get(row.image)) and revision.old_caption == row.caption:
                return self._revised(row.image, revision.candidates, old)
            return old

        self._rewrite(revised)

    def _rewrite(self, change: Callable[[SavedRow, str], str]) -> None:
        """Replace the text of each row by what `change` makes of it."""
        assert self._file
        sink, self._sink = self._open(), None
        sink.close(self._lead)
        saved = SavedOutput(self._file)
        text, pieces, end = saved.text(), [], 0
        for row in saved.spans():
            pieces += [text[end : row.start], change(row, text[row.start : row.end])]
            end = row.end
        with atomic_write(self._file) as file:
            file.write(saved.byte_order_mark() + self._joined([*pieces, text[end:]]).encode(errors="surrogateescape"))
        self._rows, self._keep, self._lead = {}, 0, self._opening()
        if not (saved := SavedOutput(self._file)).is_blank:
            self._read_rows(saved)

    def _revised(self, image: ImageId, candidates: Sequence[Candidate], old: str) -> str:
        return self._row(image, candidates, old).removesuffix("\n") + line_break(old) if candidates else ""

    def _joined(self, pieces: list[str]) -> str:
        return "".join(pieces)

    def _open(self) -> FileSink | StreamSink:
        self._sink = self._sink or (
            FileSink(self._file, self.closing, self._keep) if self._file else StreamSink(self.output, self.closing)
        )
        return self._sink

    def _name(self, path: Path) -> str:
        """A relative path in a file must start at that file's folder, or two folders' `1.jpg` would read alike."""
        moved = self._is_elsewhere and not path.is_absolute() and path != STANDARD_INPUT
        return (Path(self._real(path.parent), path.name) if moved else path).as_posix()

    def _picture(self, name: str) -> Path:
        """Undo `_name`. Paths in a file that a shell redirected, or that was moved, start at the current folder."""
        spellings = (self._folder / name, Path(name), self._folder / unicodedata.normalize("NFC", name))
        return next(filter(os.path.lexists, spellings), spellings[1])

    def _resume(self, saved: SavedOutput) -> None:
        rows = self._read_rows(saved) if saved.form == self.form else 0
        images = (row.image for row in self._rows.values())
        has_picture = any(
            isinstance(image, int) or image == "-" or is_picture(self._picture(image)) for image in images
        )
        # A data set's captions can have the same columns, but they give each picture several rows.
        is_ours = (has_picture and rows < 2 * len(self._rows)) if rows else self.form != "text"
        if saved.form != self.form or not is_ours:
            raise CaptionerError(
                f"{saved.file} exists and is not the output of an earlier ", Setting("format", self.form), " run"
            )

    def _read_rows(self, saved: SavedOutput) -> int:
        rows = 0
        for image, caption in saved.rows():
            rows += 1
            if isinstance(image, int):
                self._rows[image] = HeldRow(image, caption)
            elif "\0" not in image:
                self._rows[self._key(self._picture(image))] = HeldRow(image, caption)
        self._keep = saved.file.stat().st_size - len(saved.tail.encode(errors="surrogateescape"))
        self._lead = "" if saved.last_line[-1] in "\r\n" else "\n"
        return rows

    def _refuse_mixing(self, find: Finder) -> None:
        """Every row counts, also those of pictures that this run was not given."""
        if not (self._rows and self._ledger_file):
            return
        ledger = self._ledger(self._ledger_file)
        redone = set(map(self._key, find())) if self.job.redo else set()
        for key, row in self._rows.items():
            origin = ledger.origin_of(str(row.image), row.caption)
            if origin and self._differences(origin) and key not in redone:
                if self.job.redo:
                    raise CaptionerError(
                        f"{self._file} also has a caption of {row.image}, made with another ",
                        Setting(self._differences(origin)[0]),
                        "; name that picture too, or delete its row",
                    )
                raise self._mixing(row.image, origin)

    def _mark_for_replacing(self, find: Finder) -> None:
        if not self.overwrite:
            super()._mark_for_replacing(find)
            return
        # The first new row cuts off all of the old ones, so it only remains to keep the text of those that were edited.
        if self._file and self._ledger_file and (ledger := self._ledger(self._ledger_file)).origins:
            with suppress(CaptionerError):
                rows = [(str(image), caption) for image, caption in SavedOutput(self._file).rows()]
                record_origins(
                    ledger.file, [Origin(*row, by_model=False) for row in rows if not ledger.origin_of(*row)]
                )


def line_break(row: str) -> str:
    return row[len(row.rstrip("\r\n")) :] or "\n"


class UnusableOutput(CaptionerError):
    """The file cannot be added to. The first part of the message says why."""
