"""CSV, TSV and token files, as programs, spreadsheets and people write them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from captioner.datasets.readers.columns import (
    NAME_END,
    Columns,
    Layout,
    find_layout,
    is_header,
    is_picture_name,
    to_entries,
)
from captioner.datasets.readers.entries import Annotations, NoCaptionsError
from captioner.errors import CaptionerError

Row = tuple[int, list[str]]  # A line number and its cells.

_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
_SAMPLE_ROWS = 100
_NAME_THEN_SEPARATOR = re.compile(rf'{NAME_END}"? *([\t,;|])')
_SEPARATOR_THEN_NAME = re.compile(rf'([\t,;|])[^\t,;|]*{NAME_END}"?\s*$')
_NAME_THEN_SPACE = re.compile(rf"({NAME_END})(?::| +-)? +(?=\S)")


def read_delimited(file: Path, text: str, columns: Columns) -> Annotations:
    lines = text.split("\n")
    separator, start, header = _find_table(file, lines, columns)
    form = f"{_SEPARATORS.get(separator, 'space')}-separated text"
    if separator == " ":
        separator, lines = "\t", [_NAME_THEN_SPACE.sub("\\1\t", line, count=1) for line in lines]
    rows = [row for row in _rows(file, lines, separator, start) if row[1] != header]  # Joined files repeat it.
    sample = [cells for _, cells in rows[:_SAMPLE_ROWS]]
    if not header:
        header = [str(i + 1) for i in range(max(2, min(map(len, sample))))]
        if len(header) == 2 and not columns.caption:
            columns = replace(columns, caption="2" if is_picture_name(sample[0][0]) else "1")
    layout = find_layout(file, header, sample, columns)
    _refuse_stacked_captions(file, rows[:_SAMPLE_ROWS], layout.captions[0])
    fitted = (
        (number, _fit(file, number, lines[number - 1], cells, separator, header, layout)) for number, cells in rows
    )
    return Annotations(form, to_entries(file, "line", fitted, layout))


def _find_table(file: Path, lines: list[str], columns: Columns) -> tuple[str, int, list[str]]:
    """The separator, the index of the first line of data, and the header if there is one. Titles are passed over."""
    above = -1
    for index, line in islice(((i, line) for i, line in enumerate(lines) if line.strip(' \t,;|"')), _SAMPLE_ROWS):
        for separator in _SEPARATORS:
            cells = _cells(file, lines, separator, index)
            if len(cells) > 1 and is_header(cells, columns) and not any(map(is_picture_name, cells)):
                return separator, index + 1, cells
        if match := _NAME_THEN_SEPARATOR.search(line) or _SEPARATOR_THEN_NAME.search(line):
            header = _cells(file, lines, match[1], above) if above >= 0 else []
            return match[1], index, header if len(header) > 1 else []
        if (match := _NAME_THEN_SPACE.search(line)) and " " not in line[: match.start()].strip():
            return " ", index, []
        above = index
    raise NoCaptionsError(
        f"{file} has no row with a picture's name and a caption. Give it a header such as 'image,caption', "
        "or name its columns with data.image_column and data.caption_column."
    )


def _refuse_stacked_captions(file: Path, rows: list[Row], column: int) -> None:
    """A stray line break is white space, and so is a paragraph's. One in most cells may be parting captions."""
    texts = {number: cells[column] for number, cells in rows if column < len(cells)}
    stacked = [number for number, text in texts.items() if "\n" in text and "\n\n" not in text]
    if len(stacked) > max(1, len(texts) / 2):
        raise CaptionerError(
            f"{file}, line {stacked[0]}: most captions have several lines, which could each be a caption. "
            "Give each caption its own row or column, or else remove the line breaks."
        )


def _cells(file: Path, lines: list[str], separator: str, index: int) -> list[str]:
    return next(_rows(file, [lines[index]], separator, 0), (0, []))[1]


def _rows(file: Path, lines: list[str], separator: str, index: int) -> Iterator[Row]:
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


def _fit(
    file: Path, number: int, line: str, cells: list[str], separator: str, header: list[str], layout: Layout
) -> list[str]:
    """Give a row the header's width, unless that would lose words."""
    last = layout.captions[-1]
    overflows = any(cell for i, cell in enumerate(cells) if i > last and (i >= len(header) or not header[i]))
    # In `a.jpg,A dog, running` only one comma has a space after it. That one is the caption's, not a separator.
    spills = 0 < last < len(cells) - 1 and cells[last + 1] and f",{cells[last]}, {cells[last + 1]}" in line
    if overflows or (spills and last + 1 != layout.split):
        caption = line.split(separator, last)[-1].strip().rstrip(separator)
        if separator == "\t" or last < len(header) - 1 or caption.startswith('"'):
            raise CaptionerError(
                f"{file}, line {number}: the caption runs into the next column. "
                f"Put quotes around a caption that holds a {_SEPARATORS[separator]}, or name every column in a header."
            )
        return [*cells[:last], caption]  # The last column's own commas, typed without quotes.
    if len(cells) == last and (match := re.fullmatch(r"(\d+)\s+(.+)", cells[-1])):
        return [*cells[:-1], *match.groups()]  # A row of Kaggle's Flickr30k lacks the bar after its number.
    if len(cells) <= last and not is_picture_name(cells[-1]) and re.search(r"[\s,;|]", cells[-1]):
        raise CaptionerError(
            f"{file}, line {number}: too few cells in {line.strip()[:60]!r}. "
            f"Put a {_SEPARATORS[separator]} between cells, and quotes around a caption of several lines."
        )
    return cells + [""] * (len(header) - len(cells))
