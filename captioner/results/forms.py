"""The four forms with one row a picture: text, CSV, JSON lines and COCO results."""

import csv
import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError, Setting
from captioner.pictures.loading import ImageError
from captioner.pictures.names import coco_id
from captioner.results.candidates import Candidate, Correction, caption_json, one_line
from captioner.results.reading import OWN_COLUMN, RUNNERS_UP, SavedOutput
from captioner.results.rows import RowWriter, line_break
from captioner.results.writer import CaptionJob, FileState, Finder, refuse_collisions
from captioner.text.cells import escape, guard, unescape


class TextWriter(RowWriter):
    """A last line without a line break was either cut or edited. Captioning its picture again tells which."""

    form = "text"
    _unended: tuple[str, str] | None = None  # That picture, and what follows its name.

    def pending(self, find: Finder) -> Iterator[Path]:
        rest = super().pending(find)
        if not (unended := self._unended):
            return rest
        again = list(islice((path for path in find() if self._locate(path) == unended[0]), 1))
        origin = self._standing_origin(again[0]) if again else None
        if not again or (origin and (self.top == 1 or not origin.by_model or self._judge(again[0]) == "due")):
            self._unended = None
            return rest
        self.skipped -= 1
        return chain(again, rest)

    def write(self, path: Path, candidates: Sequence[Candidate]) -> bool:
        unended, self._unended = self._unended, None
        if not unended or unended[0] != self._locate(path):
            return super().write(path, candidates)
        old, new = unended[1], self._row("", candidates[: self.top]).partition("\t")[2]
        self._lead = ""
        self._append(new.removeprefix(old) if new.startswith(old) else "\n")
        if new.startswith(old):
            self._rows[unended[0]] = self._rows[unended[0]]._replace(caption=one_line(candidates[0].text))
        return True

    def _resume(self, saved: SavedOutput) -> None:
        super()._resume(saved)
        name, _, rest = saved.last_line.partition("\t")
        if self._lead and rest.strip():
            self._unended = self._locate(self._picture(unescape(name))), rest

    def _row(self, image: ImageId, candidates: Sequence[Candidate], old: str = "") -> str:
        added = re.sub(rf"^[^\t]*\t[^\t]*{RUNNERS_UP}", "", old.rstrip("\r\n"))
        return "\t".join(_cells(image, candidates, self.top)) + added + "\n"

    def _renamed(self, image: ImageId, old: str) -> str:
        return escape(str(image)) + old[old.index("\t") :]


class CsvWriter(RowWriter):
    form = "csv"

    def __init__(self, output: Path | None, overwrite: bool, top: int, job: CaptionJob) -> None:
        ranks = [column + f"_{rank}" * (rank > 1) for rank in range(1, top + 1) for column in ("caption", "score")]
        self._ours = self._columns = ["image", *ranks] if top > 1 else ["image", "caption"]
        self._delimiter = ","
        super().__init__(output, overwrite, top, job)

    def _opening(self) -> str:
        # Excel takes a file for UTF-8 only by its byte-order mark. A program at the end of a pipe wants none.
        redirected = not self.output and _is_new_file(sys.stdout)
        return "\ufeff" * bool(self._file or redirected) + ",".join(self._ours) + "\n"

    def _resume(self, saved: SavedOutput) -> None:
        super()._resume(saved)
        if missing := [column for column in self._ours if column not in saved.columns]:
            raise CaptionerError(f"{saved.file} has no column {missing[0]!r} for ", Setting("top", self.top))
        self._columns, self._delimiter = saved.columns, saved.delimiter  # New rows follow the user's layout.

    def _row(self, image: ImageId, candidates: Sequence[Candidate], old: str = "") -> str:
        ours = dict(zip(self._ours, map(guard, _cells(image, candidates, self.top)), strict=True))
        theirs = self._split(old) + [""] * len(self._columns)
        cells = (
            ours.get(name, "") if OWN_COLUMN.fullmatch(name) else theirs[index]
            for index, name in enumerate(self._columns)
        )
        return self._quoted(cells) + "\n"

    def _renamed(self, image: ImageId, old: str) -> str:
        cells = self._split(old)
        cells[self._columns.index("image")] = guard(escape(str(image)))
        return self._quoted(cells) + line_break(old)

    def _split(self, row: str) -> list[str]:
        return next(csv.reader(io.StringIO(row, newline=""), delimiter=self._delimiter, skipinitialspace=True), [])

    def _quoted(self, cells: Iterable[str]) -> str:
        return self._delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells)


class JsonlWriter(RowWriter):
    form = "jsonl"

    def _row(self, image: ImageId, candidates: Sequence[Candidate], old: str = "") -> str:
        best = candidates[0]
        ours = {"caption": best.text} if isinstance(best, Correction) else caption_json(candidates, self.top)
        own_keys = ("image", "caption", "score", "confidence", "candidates")
        theirs = {key: value for key, value in json.loads(old or "{}").items() if key not in own_keys}
        return _json({"image": image, **ours, **theirs}) + "\n"

    def _renamed(self, image: ImageId, old: str) -> str:
        return _json(json.loads(old) | {"image": image}) + line_break(old)


class CocoWriter(RowWriter):
    form = "coco"
    closing = "\n]\n"
    _comma = ""

    def pending(self, find: Finder) -> Iterator[Path]:
        refuse_collisions(find, self._key, "image_id")
        return super().pending(find)

    def held(self, path: Path) -> str | None:
        """A number does not say which folder it came from, so the ledger does."""
        held, origin = super().held(path), self._origin(path, None)
        if held is not None and origin and origin.picture:
            other = self._picture(origin.picture)
            if self._locate(other) != self._locate(path) and os.path.lexists(other) and coco_id(path.name) is None:
                raise ImageError(f"{path}: its number is the image_id of {other} in {self.output}; use another file")
        return held

    def _opening(self) -> str:
        return "["

    def _read_rows(self, saved: SavedOutput) -> int:
        rows = super()._read_rows(saved)
        self._comma = "," if rows else ""
        return rows

    def _key(self, path: Path) -> ImageId:
        return self._locate(path) if (number := _number(path)) is None else number

    def _image(self, path: Path) -> ImageId:
        return super()._image(path) if self._key(path) in self._rows or (number := _number(path)) is None else number

    def _record(self, path: Path, caption: str, state: FileState, **details: Any) -> None:
        super()._record(path, caption, state, picture=self._name(path), **details)

    def _row(self, image: ImageId, candidates: Sequence[Candidate], old: str = "") -> str:
        return _json(json.loads(old or "{}") | {"image_id": image, "caption": one_line(candidates[0].text)})

    def _append(self, row: str) -> None:
        super()._append(row and f"{self._comma}\n{row}")
        self._comma = "," if row else self._comma

    def _revised(self, image: ImageId, candidates: Sequence[Candidate], old: str) -> str:
        start = old.index("{")  # After the comma that leads to it.
        return old[:start] + self._row(image, candidates, old[start:]) if candidates else ""

    def _renamed(self, image: ImageId, old: str) -> str:
        start = old.index("{")
        return old[:start] + _json(json.loads(old[start:]) | {"image_id": image})

    def _joined(self, pieces: list[str]) -> str:
        return re.sub(r"\A(\s*\[)\s*,", r"\1", "".join(pieces))  # The first row may be gone.


def _cells(image: ImageId, candidates: Sequence[Candidate], top: int) -> list[str]:
    """As many cells as there are columns, even where a search found fewer captions."""
    pairs = [(one_line(candidate.text), f"{candidate.score:.4f}") for candidate in candidates]
    cells = [str(image), *chain(*pairs), *[""] * 2 * (top - len(pairs))]
    return [escape(cell) for cell in (cells if top > 1 else cells[:2])]


def _is_new_file(stream: TextIO) -> bool:
    try:
        status = os.fstat(stream.fileno())
    except OSError:  # A notebook's standard output is no file at all.
        return False
    return stat.S_ISREG(status.st_mode) and not status.st_size


def _number(path: Path) -> int | None:
    return int(path.stem) if path.stem.isdecimal() else coco_id(path.name)


def _json(record: Mapping[str, object]) -> str:
    """Letters stay readable. A terminal obeys controls, and some readers split at the rarer line breaks."""
    return re.sub(
        "[\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda c: f"\\u{ord(c[0]):04x}", json.dumps(record, ensure_ascii=False)
    )
