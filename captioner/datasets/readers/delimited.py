"""CSV, TSV and token files, as programs, spreadsheets and people write them."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from captioner.datasets.names import NAME_END, is_picture_name
from captioner.datasets.readers.annotations import NoCaptionsError, Request
from captioner.datasets.readers.columns import SAMPLE_ROWS, is_header
from captioner.datasets.readers.table import Columns, NumberedCells, Table
from captioner.errors import CaptionerError
from captioner.text.cells import unescape, unguard

_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
_NO_CONTENT = ' \t,;|"'
_NAME_THEN_SEPARATOR = re.compile(rf'{NAME_END}"? *([\t,;|])')
_SEPARATOR_THEN_NAME = re.compile(rf'([\t,;|])[^\t,;|]*{NAME_END}"?\s*$')
_ID_THEN_SEPARATOR = re.compile(r'\s*"?([^\s,;|"]+)"? *([\t,;|]| (?=\S))')
_CODE_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # Around a table that was copied from a chat.
_NAME_THEN_SPACE = re.compile(rf"^(.*?{NAME_END}|\s*\S+?)(?::| +-)? +(?=\S)")


@dataclass(kw_only=True)
class DelimitedTable(Table):
    """Its rows may be too short or too long, and only the columns' roles say whether that loses words."""

    separator: str
    lines: Sequence[str]

    def full_rows(self, columns: Columns) -> Iterator[NumberedCells]:
        last = max(columns.captions, default=len(self.header) - 1)
        self._refuse_stacked_captions(last)
        # The report's corrections have this header, and the escapes of every CSV file that we write.
        is_escaped = list(self.header[:2]) == ["image", "caption"]
        for number, cells in self.rows:
            cells = self._fit(number, cells, last, columns.split)
            if is_escaped and ("'" in self.lines[number - 1] or "\\" in self.lines[number - 1]):
                cells = [unescape(unguard(cell)) for cell in cells]
            yield number, cells

    def trim(self, cell: str) -> str:
        """Cells were trimmed as they were parsed, so any space that is left was escaped."""
        return cell

    def _refuse_stacked_captions(self, column: int) -> None:
        """A stray line break is white space, and so is a paragraph's. One in most cells may be parting captions."""
        texts = {number: cells[column] for number, cells in self.rows[:SAMPLE_ROWS] if column < len(cells)}
        stacked = [number for number, text in texts.items() if "\n" in text and "\n\n" not in text]
        if len(stacked) > max(1, len(texts) / 2):
            raise CaptionerError(
                f"{self.file}, line {stacked[0]}: most captions have several lines, which could each be a caption. "
                "Give each caption its own row or column, or else remove the line breaks."
            )

    def _fit(self, number: int, cells: Sequence[str], last: int, split: int | None) -> list[str]:
        """Give a row the header's width, unless that would lose words. `last` is the last column of captions."""
        line, header, separator = self.lines[number - 1], self.header, self.separator
        overflows = any(cell for i, cell in enumerate(cells) if i > last and (i >= len(header) or not header[i]))
        # In `a.jpg,A dog, running` only one comma has a space after it. That one is the caption's, not a separator.
        spills = 0 < last < len(cells) - 1 and cells[last + 1] and f",{cells[last]}, {cells[last + 1]}" in line
        if overflows or (spills and last + 1 != split):
            caption = line.split(separator, last)[-1].strip().rstrip(separator)
            if separator == "\t" or last < len(header) - 1 or caption.startswith('"'):
                raise CaptionerError(
                    f"{self.file}, line {number}: the caption runs into the next column. Put quotes around a caption "
                    f"that holds a {_SEPARATORS[separator]}, or name every column in a header."
                )
            return [*cells[:last], caption]  # The last column's own commas, typed without quotes.
        if len(cells) == last and (match := re.fullmatch(r"(\d+)\s+(.+)", cells[-1])):
            return [*cells[:-1], *match.groups()]  # A row of Kaggle's Flickr30k lacks the bar after its number.
        if len(cells) <= last and not is_picture_name(cells[-1]) and re.search(r"[\s,;|]", cells[-1]):
            raise CaptionerError(
                f"{self.file}, line {number}: too few cells in {line.strip()[:60]!r}. "
                f"Put a {_SEPARATORS[separator]} between cells, and quotes around a caption of several lines."
            )
        return [*cells, *[""] * (len(header) - len(cells))]


def parse_delimited(file: Path, text: str, request: Request) -> DelimitedTable:
    lines = (_CODE_FENCE.sub("", text) if "```" in text else text).split("\n")
    separator, start, header = _find_table(file, lines, request)
    form = f"{_SEPARATORS.get(separator, 'space')}-separated text"
    if separator == " ":
        separator, lines = "\t", [_NAME_THEN_SPACE.sub("\\1\t", line, count=1) for line in lines]
    rows = (row for row in _rows(file, lines, separator, start) if row[1] != header)  # Joined files repeat it.
    sample = list(islice(rows, SAMPLE_ROWS))
    widths = [len(cells) for _, cells in sample if len(cells) > 1 or is_picture_name(cells[0])]
    if 2 * len(widths) < len(sample):  # Prose, such as a README with an example in it.
        raise _no_table(file, request)
    names = header or [str(number + 1) for number in range(max(2, min(widths)))]
    above = [line for line in lines[:start] if line.strip(_NO_CONTENT)]
    all_rows, titles = list(chain(sample, rows)), above[:-1] if header else above
    return DelimitedTable(file, form, names, all_rows, "line", bool(header), titles, separator=separator, lines=lines)


def _find_table(file: Path, lines: list[str], request: Request) -> tuple[str, int, list[str]]:
    """The separator, the index of the first line of data, and the header if there is one. Titles are passed over."""

    def starting_at(index: int, separator: str) -> tuple[str, int, list[str]]:
        above = [number for number in sample if number < index]
        header = _cells(file, lines[above[-1]], separator) if above and separator != " " else []
        if len(header) > 1 and (request.is_on_disk(header[0]) or (re.search(r"\d$", header[0]) and len(header) == 2)):
            return separator, above[-1], []  # A first row whose name is spelt unlike the others.
        return separator, index, header if len(header) > 1 else []

    sample = dict(islice(((i, line) for i, line in enumerate(lines) if line.strip(_NO_CONTENT)), SAMPLE_ROWS))
    for index, line in sample.items():
        for separator in _SEPARATORS:
            cells = _cells(file, line, separator)
            if len(cells) > 1 and is_header(cells, request) and not any(map(is_picture_name, cells)):
                return separator, index + 1, cells
        if match := _NAME_THEN_SEPARATOR.search(line) or _SEPARATOR_THEN_NAME.search(line):
            return starting_at(index, match[1])
        if (match := _NAME_THEN_SPACE.match(line)) and is_picture_name(match[1]) and " " not in match[1].strip():
            return starting_at(index, " ")

    # No name has an extension. An id then shows by a picture that has it, or by a digit.
    ids = {index: match for index, line in sample.items() if (match := _ID_THEN_SEPARATOR.match(line))}
    rows = [index for index, match in ids.items() if _is_id(match[1], match[2], request)]
    if len(rows) > max(1, len(sample) / 2):
        return starting_at(rows[0], ids[rows[0]][2])
    raise _no_table(file, request)


def _is_id(word: str, separator: str, request: Request) -> bool:
    has_digit = any(map(str.isdigit, word))
    if separator == " ":  # A sentence can start with a small number, or with a word that is also a picture's name.
        return has_digit and len(word) > 3
    return has_digit or request.is_on_disk(word)


def _no_table(file: Path, request: Request) -> NoCaptionsError:
    return NoCaptionsError(
        f"{file} has no rows with a picture's name and a caption. Give it a header such as 'image,caption', "
        "or name its columns with ",
        *(request.setting("image"), " and ", request.setting("caption")),
    )


def _cells(file: Path, line: str, separator: str) -> list[str]:
    return next(_rows(file, [line], separator, 0), (0, []))[1]


def _rows(file: Path, lines: list[str], separator: str, index: int) -> Iterator[tuple[int, list[str]]]:
    """Quotes that break CSV's rules, as in `"Stop" on a sign`, are part of the text."""
    while index < len(lines):
        cells, height = lines[index].split(separator), 1
        if '"' in lines[index]:
            following = (lines[i].rstrip(" ") + "\n" for i in range(index, len(lines)))
            reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                cells, height = next(reader), reader.line_num
            if any(_NAME_THEN_SEPARATOR.search(cell.partition("\n")[2]) for cell in cells):
                raise CaptionerError(f"{file}, line {index + 1}: an open quote swallows the rows below. Close it.")
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield index + 1, cells
        index += height
