"""JSON that is a table: a list of objects, one object a line, or an object keyed by picture or by split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captioner.datasets.names import is_picture_name, split_among_words
from captioner.datasets.readers.annotations import NoCaptionsError, Request
from captioner.datasets.readers.table import Table, as_list
from captioner.errors import CaptionerError

MAX_KEYS = 200


def parse_json_table(file: Path, document: Any, request: Request) -> Table:
    if not (objects := _objects(document, request)):
        raise NoCaptionsError(f'{file} holds no captions. Write a list like [{{"image": "a.jpg", "caption": "..."}}].')
    return table_of_objects(file, "JSON", "item", list(enumerate(objects, 1)))


def table_of_objects(file: Path, form: str, unit: str, items: Sequence[tuple[int, Any]]) -> Table:
    objects = {}
    for number, item in items:
        if not isinstance(item, dict):
            raise CaptionerError(f'{file}, {unit} {number}: expected an object like {{"image": ..., "caption": ...}}.')
        objects[number] = {key.strip().casefold(): value for key, value in item.items()}
    keys = sorted({key for item in objects.values() for key in item})
    if len(keys) > MAX_KEYS:
        raise NoCaptionsError(f"{file} has over {MAX_KEYS} different keys. Keep the picture's name and the caption.")
    return Table(
        file, form, keys, [(number, [item.get(key) for key in keys]) for number, item in objects.items()], unit
    )


def _objects(document: Any, request: Request) -> list[Any]:
    """The rows of a document, or none if it is no table."""
    if isinstance(document, list):
        rows = [{"file_name": item} if is_picture_name(item) else item for item in document]
        return rows if any(isinstance(row, dict) for row in rows) else []
    if not isinstance(document, dict):
        return []
    if any(map(is_picture_name, document.values())):  # JSON Lines with one line.
        return [document]
    if not any(map(is_picture_name, document)):
        parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
        if by_split := [row for key, part in parts.items() for row in _rows_of_split(key, part, request)]:
            others = {key: part for key, part in parts.items() if not split_among_words(key)}
            return by_split + [row | {"split": key} for key, part in others.items() for row in _naming(part, request)]
        if not (all(key.isdecimal() for key in document) or any(map(request.is_on_disk, document))):
            tables = [rows for part in parts.values() if (rows := _objects(part, request))]
            return tables[0] if len(tables) == 1 else []  # A wrapper such as {"annotations": [...]}.
    return [
        {"file_name": name, **(value if isinstance(value, dict) else {"caption": value})}
        for name, value in document.items()
    ]


def _rows_of_split(key: str, part: Any, request: Request) -> list[dict[str, Any]]:
    if not (split := split_among_words(key)):
        return []
    rows = _objects(part, request) or (part if isinstance(part, list) else [])  # Or else a list of bare ids.
    return [{"split": split} | (row if isinstance(row, dict) else {"file_name": row}) for row in rows]


def _naming(part: Any, request: Request) -> list[dict[str, Any]]:
    """Rows that name pictures. Under a key that is no split, beside keys that are, they must not go unnoticed."""
    rows = [row for row in _objects(part, request) if isinstance(row, dict)]
    return rows if rows and any(is_picture_name(name) for cell in rows[0].values() for name in as_list(cell)) else []
