"""A table of any origin, and reading it once its columns are known."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from captioner.datasets.names import CAPTION_NUMBER, split_named
from captioner.datasets.readers.annotations import Annotation, CaptionsFile
from captioner.datasets.readers.text import MAX_CAPTION_CHARACTERS, clean_captions
from captioner.datasets.source import NO_COLUMN
from captioner.errors import CaptionerError, Setting

NumberedCells = tuple[int, Sequence[Any]]  # A row, with the number of its line or item.

UNREAD_COLUMNS = "columns of text that are not read as captions"

_CAPTION_NUMBER = re.compile(f"{CAPTION_NUMBER}$")
_ASSISTANTS = ("assistant", "gpt", "model")


class Columns(NamedTuple):
    """Positions in a row."""

    image: int
    captions: list[int]
    split: int | None = None
    style: int | None = None
    names: int | None = None
    objects: int | None = None
    id: int | None = None
    unread: Sequence[int] = ()  # Other columns of sentences.


@dataclass
class Table:
    file: Path
    form: str
    header: Sequence[str]
    rows: Sequence[NumberedCells]
    unit: str = "line"
    has_header: bool = True  # If not, the columns are named by their numbers.
    titles: Sequence[str] = ()  # The lines above it.

    def values(self, column: int) -> Iterator[Any]:
        """The cells of a column that are not empty."""
        return (cells[column] for _, cells in self.rows if column < len(cells) and not _is_empty(cells[column]))

    def full_rows(self, columns: Columns) -> Iterator[NumberedCells]:
        """The rows, each with a cell for every column."""
        return iter(self.rows)

    def trim(self, cell: str) -> str:
        return cell.strip()

    def listing(self, columns: Sequence[int], joint: str = ", ") -> str:
        return joint.join(repr(name[:40]) for column in columns[:20] if (name := self.header[column].strip()))


def read_table(table: Table, columns: Columns) -> CaptionsFile:
    annotations: list[Annotation] = []
    for number, cells in table.full_rows(columns):
        try:
            annotations += _annotations(table, cells, columns)
        except (ValueError, CaptionerError) as error:
            raise CaptionerError(f"{table.file}, {table.unit} {number}: ", error) from None
    roles = {"image": [columns.image], "caption": columns.captions}
    roles |= {role: [getattr(columns, role)] for role in ("split", "style", "names", "objects")}
    read = {
        role: ", ".join(table.header[column].strip() for column in group)
        for role, group in roles.items()
        if group and group[0] is not None
    }
    unread = [f"{table.listing([column])} in {table.file}" for column in columns.unread]
    titles = [f"{line[:60]!r} in {table.file}" for line in table.titles]
    left_out = {UNREAD_COLUMNS: unread, "lines above a table": titles}
    return CaptionsFile(table.file, table.form, annotations, read, left_out, table.has_header)


def _annotations(table: Table, cells: Sequence[Any], columns: Columns) -> Iterator[Annotation]:
    """One for each picture that a row names."""
    captions = clean_captions([text for column in columns.captions for text in _texts(cells[column])])
    split = None if columns.split is None else read_split(cells[columns.split])
    style = "" if columns.style is None else "".join(clean_captions([_label(cells[columns.style])]))
    names = () if columns.names is None else _nouns(cells[columns.names]) or ()
    objects = None if columns.objects is None else _nouns(cells[columns.objects])
    pictures = as_list(cells[columns.image]) or [""]
    for name in pictures:
        if isinstance(name, str):
            name = _CAPTION_NUMBER.sub("", table.trim(name))
        if name == "" or type(name) not in (str, int):
            raise ValueError("no picture is named. Give the picture's name beside each caption.")
        has_id = columns.id is not None and type(cells[columns.id]) is int and len(pictures) == 1
        image_id = cells[columns.id] if columns.id is not None and has_id else name
        yield Annotation(str(name), captions, image_id, split, style, names, objects)


def read_split(cell: object) -> str | None:
    if (label := _label(cell)) and not split_named(label):
        raise CaptionerError(
            f"{label[:40]!r} is not a split. Use train, val or test, or say that there is no such column with ",
            Setting("data.split_column", NO_COLUMN),
        )
    return split_named(label)


def as_list(cell: Any) -> list[Any]:
    """A list, a list written as text as pandas and NumPy do, or else one value."""
    if (
        isinstance(cell, str)
        and cell.lstrip().startswith(("['", '["', "[]"))
        and len(cell) < 10 * MAX_CAPTION_CHARACTERS
    ):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = list(ast.literal_eval(re.sub(r"'\s+'", "', '", cell.strip())))  # NumPy leaves out the commas.
    return cell if isinstance(cell, list) else [cell]


def _texts(cell: Any) -> list[str]:
    items = as_list(cell)
    if turns := [item for item in items if isinstance(item, dict) and ("from" in item or "role" in item)]:
        items = [turn for turn in turns if str(turn.get("from", turn.get("role"))).lower() in _ASSISTANTS]
        if len(items) != 1:
            raise ValueError(f"a conversation needs one assistant's turn to be its caption, and this has {len(items)}.")
    texts = []
    for item in items:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, list):
            texts += _texts(item)
        elif isinstance(item, dict) and (
            keys := [k for k in ("raw", "caption", "text", "value", "content") if k in item]
        ):
            texts += _texts(item[keys[0]])
        elif not _is_empty(item):
            raise ValueError(f"a caption must be text or a list of texts, not a {type(item).__name__}.")
    return texts


def _nouns(cell: Any) -> tuple[str, ...] | None:
    """A list of nouns, or text with commas between them. None for anything else, such as an empty cell or boxes."""
    items = as_list(cell)
    if cell == "" or not all(isinstance(item, str) for item in items):
        return None
    return clean_captions(noun for item in items for noun in item.split(","))


def _label(cell: object) -> str:
    return "" if _is_empty(cell) else str(cell).strip()


def _is_empty(cell: object) -> bool:
    return cell is None or cell == "" or cell != cell  # pandas writes an empty cell as NaN.
