"""Telling a file's form from its content, and handing it to the reader for that form."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from captioner.datasets.names import NAME_END, is_picture_name
from captioner.datasets.readers.annotations import Annotation, CaptionsFile, NoCaptionsError, Request
from captioner.datasets.readers.coco import read_coco, read_karpathy
from captioner.datasets.readers.columns import choose_columns, choose_image_column, choose_split_column
from captioner.datasets.readers.delimited import parse_delimited
from captioner.datasets.readers.json_tables import parse_json_table, table_of_objects
from captioner.datasets.readers.table import Columns, Table, read_table
from captioner.datasets.readers.text import read_any_text, require_utf8
from captioner.errors import CaptionerError

TEXT_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".tab", ".txt", ".token", ".caption", ".lst"})
BINARY_SUFFIXES = frozenset({".xlsx", ".xls", ".ods", ".numbers", ".parquet"})

_ABOUT_PICTURES = re.compile(rf'{NAME_END}"|"(?:image|file_?name|caption)', re.IGNORECASE)


def read_captions(file: Path, request: Request) -> CaptionsFile:
    with _text_of(file) as text:
        if isinstance(found := _parse(file, text, request), CaptionsFile):
            return found
        return read_table(found, choose_columns(found, request))


def read_picture_list(file: Path, request: Request) -> CaptionsFile:
    """The pictures in a file that has no captions: a table, perhaps with a column of splits, or one name a line."""
    request = replace(request, image=None, caption=None, split=None)
    with _text_of(file) as text:
        with suppress(NoCaptionsError):
            if isinstance(table := _parse(file, text, request), Table):
                image = choose_image_column(table, request)
                return read_table(table, Columns(image, [], choose_split_column(table, request, image)))
        lines = [line.strip().strip('"') for line in text.split("\n") if line.strip()]
        names = [line for line in lines if is_picture_name(line) or " " not in line or request.is_on_disk(line)]
        if _is_json(file, text) or 2 * len(names) < len(lines):
            raise NoCaptionsError(f"{file} is no list of pictures.")
        return CaptionsFile(file, "list of names", [Annotation(name, (), name) for name in names], has_header=False)


@contextmanager
def _text_of(file: Path) -> Iterator[str]:
    """A file in another code page is refused only once it has been read, so that an unrelated one blocks nothing."""
    if (suffix := file.suffix.lower()) in BINARY_SUFFIXES:
        raise NoCaptionsError(f"{file}: {suffix} files are not read. Save the table as CSV in UTF-8.")
    text = read_any_text(file)
    if not text or text.isspace():
        raise NoCaptionsError(f"{file} is empty. Export the captions again.")
    try:
        yield text
    except RecursionError:
        raise _json_fault(text, f"{file} is nested too deeply. Export it again.") from None
    require_utf8(file, text)


def _is_json(file: Path, text: str) -> bool:
    return "json" in file.suffix.lower() or bool(re.match(r'\s*(\[\s*)?\{\s*"', text))


def _parse(file: Path, text: str, request: Request) -> Table | CaptionsFile:
    """A table whose columns are yet to be chosen, or a file in a form that fixes them."""
    if not _is_json(file, text):
        return parse_delimited(file, text, request)
    if (first := re.match(r"\s*(\{.*+)\n\s*\{", text)) and first[1].rstrip().endswith("}"):
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        return table_of_objects(file, "JSON Lines", "line", [(n, _load(file, text, line, n)) for n, line in lines])
    # Parsing COCO's instances_train2017.json would take gigabytes, only to find this out.
    if not request.caption and '"caption"' not in text and '"annotations"' in text and '"category_id"' in text:
        raise NoCaptionsError(f"{file} holds object labels, not captions. Use COCO's captions_*.json files.")
    match document := _load(file, text, text, 1):
        case {"images": [{"sentences": list()}, *_] as images}:
            return read_karpathy(file, images, request)
        case {"images": [*images], "annotations": [*annotations]} if images:
            return read_coco(file, images, annotations, request)
    return parse_json_table(file, document, request)


def _load(file: Path, whole: str, part: str, first_line: int) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Of a key that occurs twice, `json` would keep only the last value."""
        if len(found := dict(pairs)) < len(pairs):
            for key, value in pairs:
                if value is not found[key] and value != found[key]:
                    advice = "Give it once, with several captions as a list."
                    raise _json_fault(whole, f"{file} has the key {key[:80]!r} twice in one object. {advice}")
        return found

    try:
        return json.loads(part, strict=False, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        found = part[error.pos : error.pos + 20]
        raise _json_fault(whole, f"{file}, {place}: not valid JSON ({error.msg}: {found!r}). Mend it there.") from None
    except ValueError:
        raise _json_fault(whole, f"{file} has an endless number. Export it again.") from None


def _json_fault(text: str, message: str) -> CaptionerError:
    """Broken JSON stops the search of a folder only if it could be about pictures."""
    return CaptionerError(message) if _ABOUT_PICTURES.search(text) else NoCaptionsError(message)
