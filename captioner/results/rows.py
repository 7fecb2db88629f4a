"""The forms with one row a picture, and how each continues an earlier run's file."""

import json
import logging
import os
import stat
import sys
import unicodedata
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError
from captioner.pictures.names import coco_id
from captioner.results.candidates import Candidate, caption_json, one_line
from captioner.results.cells import escape, guard, unescape
from captioner.results.reading import SavedOutput
from captioner.results.sinks import FileSink, StreamSink
from captioner.results.writer import Finder, Writer, is_picture, refuse_collisions

log = logging.getLogger(__name__)


class RowWriter(Writer):
    form: str
    closing = ""

    def __init__(self, output: Path | None, overwrite: bool, top: int) -> None:
        super().__init__(output, overwrite, top)
        self._file = output if output and (output.is_file() or not output.exists()) else None  # Not a pipe or device.
        self._folder = Path(self._real(self._file.parent if self._file else ""))
        self._is_elsewhere = self._folder != Path(self._real(""))
        self._sink: FileSink | StreamSink | None = None
        self._done: set[ImageId] = set()
        self._keep = 0  # How many bytes of the file stay.
        self._lead = self._opening()  # What must come before the next row.
        if self._file and self._file.exists() and not overwrite:
            try:
                if not (saved := SavedOutput(self._file)).is_blank:
                    self._resume(saved)
            except CaptionerError as error:
                raise CaptionerError(f"{error}. Choose another --output, or replace it with --overwrite") from None

    def pending(self, find: Finder) -> Iterator[Path]:
        self._open()  # An output that cannot be written should fail before any work.
        return super().pending(find)

    def write(self, path: Path, candidates: Sequence[Candidate]) -> None:
        row = self._row(path, candidates[: self.top])
        lead, self._lead = self._lead, ""
        self._open().put(lead + row)

    def close(self) -> None:
        if self._sink:
            self._sink.close(self._lead)

    def _opening(self) -> str:
        return ""

    @abstractmethod
    def _row(self, path: Path, candidates: Sequence[Candidate]) -> str: ...

    def _open(self) -> FileSink | StreamSink:
        self._sink = self._sink or (
            FileSink(self._file, self.closing, self._keep) if self._file else StreamSink(self.output, self.closing)
        )
        return self._sink

    def _name(self, path: Path) -> str:
        """A relative path in a file must start at that file's folder, or two folders' `1.jpg` would read alike."""
        moved = self._is_elsewhere and not path.is_absolute()
        return (Path(self._real(path.parent), path.name) if moved else path).as_posix()

    def _picture(self, name: str) -> Path:
        """Undo `_name`. Paths in a file that a shell redirected, or that was moved, start at the current folder."""
        spellings = (self._folder / name, Path(name), self._folder / unicodedata.normalize("NFC", name))
        return next(filter(os.path.lexists, spellings), spellings[1])

    def _is_done(self, path: Path) -> bool:
        return self._locate(path) in self._done

    def _resume(self, saved: SavedOutput) -> None:
        rows, has_picture = 0, False
        for image, _ in saved.rows() if saved.form == self.form else ():
            rows += 1
            if isinstance(image, int):
                self._done.add(image)
                has_picture = True
            elif "\0" not in image:
                self._done.add(self._locate(path := self._picture(image)))
                has_picture = has_picture or is_picture(path)
        # A data set's captions can have the same columns, but they give each picture several rows.
        is_ours = (has_picture and rows < 2 * len(self._done)) if rows else self.form != "text"
        if saved.form != self.form or not is_ours:
            raise CaptionerError(f"{saved.file} exists and is not the output of an earlier --format {self.form} run")
        self._keep = saved.file.stat().st_size - len(saved.tail.encode(errors="surrogateescape"))
        self._lead = "" if saved.last_line[-1] in "\r\n" else "\n"

    def _cells(self, path: Path, candidates: Sequence[Candidate]) -> list[str]:
        """As many cells as there are columns, even where a search found fewer captions."""
        pairs = [(one_line(candidate.text), f"{candidate.score:.4f}") for candidate in candidates]
        cells = [self._name(path), *chain(*pairs), *[""] * 2 * (self.top - len(pairs))]
        return [escape(cell) for cell in (cells if self.top > 1 else cells[:2])]


class TextWriter(RowWriter):
    """A last line without a line break was either cut or edited. Captioning its picture again tells which."""

    form = "text"
    _unended: tuple[str, str] | None = None  # That picture, and what follows its name.

    def pending(self, find: Finder) -> Iterator[Path]:
        rest = super().pending(find)
        if not (unended := self._unended):
            return rest
        again = list(islice((path for path in find() if self._locate(path) == unended[0]), 1))
        self.skipped -= len(again)
        return chain(again, rest)

    def write(self, path: Path, candidates: Sequence[Candidate]) -> None:
        unended, self._unended = self._unended, None
        if unended and unended[0] == self._locate(path):
            old, new = unended[1], self._row(path, candidates[: self.top]).partition("\t")[2]
            self._lead = ""
            self._open().put(new.removeprefix(old) if new.startswith(old) else "\n")
        else:
            super().write(path, candidates)

    def _resume(self, saved: SavedOutput) -> None:
        super()._resume(saved)
        name, _, rest = saved.last_line.partition("\t")
        if self._lead and rest.strip():
            self._unended = self._locate(self._picture(unescape(name))), rest

    def _row(self, path: Path, candidates: Sequence[Candidate]) -> str:
        return "\t".join(self._cells(path, candidates)) + "\n"


class CsvWriter(RowWriter):
    form = "csv"

    def __init__(self, output: Path | None, overwrite: bool, top: int) -> None:
        ranks = [column + f"_{rank}" * (rank > 1) for rank in range(1, top + 1) for column in ("caption", "score")]
        self._ours = self._columns = ["image", *ranks] if top > 1 else ["image", "caption"]
        self._delimiter = ","
        super().__init__(output, overwrite, top)

    def _opening(self) -> str:
        # Excel takes a file for UTF-8 only by its byte-order mark. A program at the end of a pipe wants none.
        redirected = not self.output and _is_new_file(sys.stdout)
        return "\ufeff" * bool(self._file or redirected) + ",".join(self._ours) + "\n"

    def _resume(self, saved: SavedOutput) -> None:
        super()._resume(saved)
        if missing := [column for column in self._ours if column not in saved.columns]:
            raise CaptionerError(f"{saved.file} has no column {missing[0]!r} for --top {self.top}")
        self._columns, self._delimiter = saved.columns, saved.delimiter  # New rows follow the user's layout.

    def _row(self, path: Path, candidates: Sequence[Candidate]) -> str:
        cells = dict(zip(self._ours, self._cells(path, candidates), strict=True))
        quoted = ('"' + guard(cells.get(column, "")).replace('"', '""') + '"' for column in self._columns)
        return self._delimiter.join(quoted) + "\n"


def _is_new_file(stream: TextIO) -> bool:
    try:
        status = os.fstat(stream.fileno())
    except OSError:  # A notebook's standard output is no file at all.
        return False
    return stat.S_ISREG(status.st_mode) and not status.st_size


class JsonlWriter(RowWriter):
    form = "jsonl"

    def _row(self, path: Path, candidates: Sequence[Candidate]) -> str:
        return _json({"image": self._name(path), **caption_json(candidates, self.top)}) + "\n"


class CocoWriter(RowWriter):
    form = "coco"
    closing = "\n]\n"
    _comma = ""
    _warned = False

    def pending(self, find: Finder) -> Iterator[Path]:
        refuse_collisions(find, self._key, "image_id")
        return super().pending(find)

    def _opening(self) -> str:
        return "["

    def _resume(self, saved: SavedOutput) -> None:
        super()._resume(saved)
        self._comma = "," if self._done else ""

    def _key(self, path: Path) -> ImageId:
        return self._locate(path) if (number := _number(path)) is None else number

    def _is_done(self, path: Path) -> bool:
        done = self._key(path) in self._done
        if done and not self._warned and _number(path) is not None and coco_id(path.name) is None:
            self._warned = True  # The form has no place for the folder that a number came from.
            log.warning("Skipping pictures such as %s, whose numbers are ids in %s already.", path, self.output)
        return done

    def _row(self, path: Path, candidates: Sequence[Candidate]) -> str:
        image_id = self._name(path) if (number := _number(path)) is None else number
        comma, self._comma = self._comma, ","
        return f"{comma}\n" + _json({"image_id": image_id, "caption": one_line(candidates[0].text)})


def _number(path: Path) -> int | None:
    return int(path.stem) if path.stem.isdecimal() else coco_id(path.name)


def _json(record: Mapping[str, object]) -> str:
    """Letters stay readable, but the rarer line breaks are escaped: some readers split at them."""
    return json.dumps(record, ensure_ascii=False).translate({c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)})
