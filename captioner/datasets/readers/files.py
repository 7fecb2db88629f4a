"""Telling a captions file's form from its content."""

import json
import re
from pathlib import Path
from typing import Any

from captioner.datasets.readers.coco import read_coco, read_karpathy
from captioner.datasets.readers.columns import Columns
from captioner.datasets.readers.delimited import read_delimited
from captioner.datasets.readers.entries import Annotations, NoCaptionsError
from captioner.datasets.readers.objects import read_json_table, read_objects
from captioner.datasets.readers.text import read_text
from captioner.errors import CaptionerError

TEXT_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".tab", ".txt", ".token"})
BINARY_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers", ".parquet"})


def read_file(file: Path, columns: Columns) -> Annotations:
    suffix = file.suffix.lower()
    if suffix in BINARY_SUFFIXES:
        raise NoCaptionsError(f"{file}: {suffix} files are not read. Save the table as CSV in UTF-8.")
    text = read_text(file)
    if not text or text.isspace():
        raise NoCaptionsError(f"{file} is empty. Export the captions again.")
    if "json" not in suffix and not re.match(r'\s*(\[\s*)?\{\s*"', text):
        return read_delimited(file, text, columns)
    if (first := re.match(r"\s*(\{.*+)\n\s*\{", text)) and first[1].rstrip().endswith("}"):
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        items = [(number, _parse(file, line, number)) for number, line in lines]
        return Annotations("JSON Lines", read_objects(file, "line", items, columns))
    # Parsing COCO's instances_train2017.json would take gigabytes, only to find this out.
    if not columns.caption and '"caption"' not in text and '"annotations"' in text and '"category_id"' in text:
        raise NoCaptionsError(f"{file} holds object labels, not captions. Use COCO's captions_*.json files.")
    match document := _parse(file, text, 1):
        case {"images": [{"sentences": list()}, *_] as images}:
            return read_karpathy(file, images)
        case {"images": [*images], "annotations": [*annotations]} if images:
            return read_coco(file, images, annotations, columns.caption or "caption")
    return read_json_table(file, document, columns)


def _parse(file: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        found = text[error.pos : error.pos + 20]
        raise CaptionerError(f"{file}, {place}: not valid JSON ({error.msg}: {found!r}). Mend it there.") from None
    except (RecursionError, ValueError):
        raise CaptionerError(f"{file} is nested too deeply, or has an endless number. Export it again.") from None
