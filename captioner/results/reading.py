"""Reading an output back, as it was written or as an editor or a spreadsheet saved it since."""

import codecs
import csv
import json
import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError
from captioner.provenance import is_own_json_lines
from captioner.text.cells import unescape, unguard, unquote

log = logging.getLogger(__name__)

RUNNERS_UP = r"(\t\d\.\d{4}(\t[^\t]*\t\d\.\d{4})*)?"  # What follows the best caption in a line of text.
_OWN_TEXT_ROW = re.compile(r"[^\t]*\.\w+\t[^\t]*(\t-?\d+\.\d+(\t.*)?)?")
OWN_COLUMN = re.compile(r"image|(caption|score)(_\d+)?")
_LINES_ABOVE_HEADER = 20
_BEFORE_ITEM = re.compile(r"(?:(?<=\[)|\s*,)\s*(?=[^]\s])")
_NOT_UTF8 = re.compile("[\0\udc80-\udcff][^\udc80-\udcff]")  # At the very end, a bad byte is only a cut letter.


class SavedRow(NamedTuple):
    image: ImageId
    caption: str
    start: int  # Its place in `SavedOutput.text()`.
    end: int


def read_results(file: Path) -> list[tuple[ImageId, str]] | None:
    """Each picture's name and best caption, from a file in a layout that is captioner's own. Otherwise None.

    A file with other columns is not ours to read, since its `caption` may be the reference. Nor are COCO's results.
    """
    saved = SavedOutput(file)
    if saved.form == "text":
        with saved.open() as text:
            is_ours = bool(_OWN_TEXT_ROW.fullmatch(text.readline(1 << 16).rstrip()))
    elif saved.form == "csv":
        is_ours = all(map(OWN_COLUMN.fullmatch, saved.columns))
    else:
        is_ours = saved.form == "jsonl" and is_own_json_lines(file)
    try:
        return list(saved.rows()) if is_ours else None
    except CaptionerError:  # Another program's file can start as ours do.
        return None


class SavedOutput:
    """An output file, and what a writer needs to know to add to it."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.delimiter = ","
        self.columns: list[str] = []
        self.tail = ""  # Once the rows are read: what follows the last whole one, for the next row to replace.
        self.last_line = "\n"  # Likewise: the last line before that tail.
        self._header_line = 0
        self._start = self._end = 0  # Of the last line that was read.
        with self.open() as text:
            start = text.read(4096).lstrip()
            self.is_blank = not start and not text.read(1)
            text.seek(0)
            if re.match(r"\[\s*(\{|\]|$)", start):
                self.form = "coco"
            elif re.match(r'\{\s*("|$)', start):
                self.form = "jsonl"
            else:
                self.form = "csv" if self._find_header(text) else "text"

    def rows(self) -> Iterator[tuple[ImageId, str]]:
        """Each picture's name or id, with its best caption."""
        return ((row.image, row.caption) for row in self.spans())

    def spans(self) -> Iterator[SavedRow]:
        self._start = self._end = 0
        with self.open() as text:
            for image, caption, start, end in getattr(self, f"_{self.form}")(text):
                if caption.strip() or isinstance(image, int) or re.search(r"\.\w+$", image):  # Not a title or a note.
                    yield SavedRow(image, " ".join(caption.split()), start, end)
        if (torn := self.tail.strip(", \t\r\n")) not in ("", "]"):
            log.warning("%s: leaving out its half-written last row, %r", self.file, torn)

    def text(self) -> str:
        with self.open() as text:
            return text.read()

    def byte_order_mark(self) -> bytes:
        with self.file.open("rb") as file:
            return codecs.BOM_UTF8 if file.read(3) == codecs.BOM_UTF8 else b""

    def open(self) -> TextIO:
        return self.file.open(encoding="utf-8-sig", errors="surrogateescape", newline="")  # May end in mid-letter.

    def _fault(self, line: int, cause: str) -> CaptionerError:
        return CaptionerError(f"{self.file}, line {line}: {cause}")

    def _find_header(self, text: TextIO) -> bool:
        for number, line in enumerate(islice(text, _LINES_ABOVE_HEADER + 1), 1):
            for delimiter in ",;\t|":
                columns = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
                if "image" in columns and "caption" in columns:
                    self.delimiter, self.columns, self._header_line = delimiter, columns, number
                    return True
        return False

    def _lines(self, text: TextIO) -> Iterator[str]:
        for number, line in enumerate(text, 1):
            if line[-1] not in "\r\n" and number != self._header_line and self._is_torn(line, number):
                self.tail = line
                return
            if _NOT_UTF8.search(line):
                raise self._fault(number, "not UTF-8 text; save it as UTF-8 (in Excel, as 'CSV UTF-8')")
            self.last_line, self._start, self._end = line, self._end, self._end + len(line)
            yield line

    def _is_torn(self, line: str, number: int) -> bool:
        """Editors also leave the last line without a line break, so only a line that is visibly cut counts."""
        if self.form == "jsonl":
            return _is_cut_object(line, "image")
        if self.form == "csv":  # Every cell is written in quotes so that a cut shows.
            cell, gap = r'"(?:[^"]|"")*+', re.escape(self.delimiter)
            width = sum(column.startswith(("image", "caption", "score")) for column in self.columns)
            inside, short = f'(?:{cell}"{gap})*+(?:{cell})?', f'{cell}"(?:{gap}{cell}"){{0,{width - 2}}}'
            return bool(re.fullmatch(f"{inside}|{short}", line))
        return number > 1 and (not line.partition("\t")[2] or bool(_NOT_UTF8.match(line[-1] + "\n")))

    def _text(self, text: TextIO) -> Iterator[SavedRow]:
        for number, line in enumerate(self._lines(text), 1):
            if line.strip():
                if "\t" not in line:
                    raise self._fault(number, "expected a picture, a tab and a caption, or the header image,caption")
                image, caption = map(unquote, line.split("\t")[:2])
                yield SavedRow(unescape(image), unescape(caption), self._start, self._end)

    def _csv(self, text: TextIO) -> Iterator[SavedRow]:
        lines = self._lines(text)
        start = sum(map(len, islice(lines, self._header_line)))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                row = dict(zip(self.columns, cells, strict=False))
                if any(map(str.strip, cells[len(self.columns) :])):
                    raise csv.Error(f"more cells than columns; put quotes around text that holds {self.delimiter!r}")
                if row.get("image", "").strip():
                    image, caption = (unescape(unguard(row.get(column, ""))) for column in ("image", "caption"))
                    yield SavedRow(image, caption, start, self._end)
                elif row.get("caption", "").strip():
                    raise csv.Error("a caption without a picture")
                start = self._end
        except csv.Error as error:
            raise self._fault(self._header_line + reader.line_num, str(error)) from None

    def _jsonl(self, text: TextIO) -> Iterator[SavedRow]:
        for number, line in enumerate(self._lines(text), 1):
            if line.strip():
                try:
                    yield SavedRow(*_row(json.loads(line), "image"), self._start, self._end)
                except (ValueError, RecursionError) as error:
                    raise self._fault(number, getattr(error, "msg", str(error))) from None

    def _coco(self, text: TextIO) -> Iterator[SavedRow]:
        """Read object by object, which keeps what came before a cut."""
        whole = text.read()
        decoder, end = json.JSONDecoder(), whole.index("[") + 1
        while gap := _BEFORE_ITEM.match(whole, end):
            start = gap.end()
            try:
                record, stop = decoder.raw_decode(whole, start)
                if _NOT_UTF8.search(whole, start, stop):
                    raise ValueError("not UTF-8 text; save it as UTF-8")
                row = _row(record, "image_id")
            except (ValueError, RecursionError) as error:
                if _is_cut_object(whole[start:], "image_id"):
                    break
                raise self._fault(whole.count("\n", 0, start) + 1, getattr(error, "msg", str(error))) from None
            yield SavedRow(*row, end, stop)
            end = stop
        if not gap and whole[end:].strip(", \t\r\n") not in ("", "]"):
            raise self._fault(whole.count("\n", 0, end) + 1, "expected a comma or the end of the list")
        self.tail = whole[end:]


def _is_cut_object(line: str, key: str) -> bool:
    """Whether a line starts as a row does, and leaves a string or a bracket open."""
    opening = f'{{"{key}": '
    if "\n" in line or not opening.startswith(line[: len(opening)]):
        return False
    bare = re.sub(r'"(?:[^"\\]|\\.?)*+("|$)', "", line)
    return bare.count("{") > bare.count("}") and not line.endswith(('"}', '"}]'))


def _row(record: object, key: str) -> tuple[ImageId, str]:
    if isinstance(record, dict) and type(record.get(key)) in (int, str) and isinstance(record.get("caption"), str):
        return record[key], record["caption"]
    raise ValueError(f'expected an object with "{key}" and "caption"')
