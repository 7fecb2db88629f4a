"""JSON that is a table: a list of objects, one object a line, or an object keyed by picture."""

from pathlib import Path
from typing import Any

from captioner.datasets.readers.columns import Columns, find_layout, is_picture_name, to_entries
from captioner.datasets.readers.entries import Annotations, Entry, NoCaptionsError
from captioner.errors import CaptionerError

MAX_KEYS = 200


def read_json_table(file: Path, document: Any, columns: Columns) -> Annotations:
    if isinstance(document, dict):
        tables = [value for value in document.values() if isinstance(value, list) and value and type(value[0]) is dict]
        if any(map(is_picture_name, document)) or all(name.isdecimal() for name in document):
            document = [
                {"file_name": name, **(value if isinstance(value, dict) else {"caption": value})}
                for name, value in document.items()
            ]
        elif any(map(is_picture_name, document.values())):  # JSON Lines with one line.
            document = [document]
        elif len(tables) == 1:  # A wrapper such as {"annotations": [...]}.
            document = tables[0]
    if not isinstance(document, list) or not any(isinstance(item, dict) for item in document):
        raise NoCaptionsError(f'{file} holds no captions. Write a list like [{{"image": "a.jpg", "caption": "..."}}].')
    return Annotations("JSON", read_objects(file, "item", list(enumerate(document, 1)), columns))


def read_objects(file: Path, unit: str, items: list[tuple[int, Any]], columns: Columns) -> list[Entry]:
    objects = []
    for number, item in items:
        if not isinstance(item, dict):
            raise CaptionerError(f'{file}, {unit} {number}: expected an object like {{"image": ..., "caption": ...}}.')
        objects.append({key.strip().casefold(): value for key, value in item.items()})
    keys = sorted({key for item in objects for key in item})
    if len(keys) > MAX_KEYS:
        raise NoCaptionsError(f"{file} has over {MAX_KEYS} different keys. Keep the picture's name and the caption.")
    rows = [[item.get(key) for key in keys] for item in objects]
    layout = find_layout(file, keys, rows[:100], columns)
    entries = to_entries(file, unit, zip((number for number, _ in items), rows, strict=True), layout)
    return [
        entry._replace(id=item["image_id"]) if type(item.get("image_id")) is int else entry
        for entry, item in zip(entries, objects, strict=True)
    ]
