"""Which column or JSON key holds what, and rows to entries."""

import ast
import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from captioner.datasets.names import split_named
from captioner.datasets.readers.entries import Entry, NoCaptionsError
from captioner.datasets.readers.text import clean_captions
from captioner.datasets.source import NO_COLUMN
from captioner.errors import CaptionerError
from captioner.pictures.finding import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

# The end of a picture's name in running text. Token files number its captions, as in `dog.jpg#0`.
NAME_END = rf"(?i:\.(?:{'|'.join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))})(?:#\d+)?|#\d+(?=\t))"

_PICTURE = re.compile(rf"{NAME_END}\s*$|^\S+#\d+$")
_CAPTION_NUMBER = re.compile(r"#\d+$")
# Headers, in lower case without separators, from the surest to the least sure.
_IMAGE_HEADERS = (
    r"(image|img|photo|picture)?file(name)?|(image|img|photo|picture)(name|path)?|(file)?path",
    r"(image|img|photo|picture)id",
    r"id|name",
)
_CAPTION_HEADERS = (
    r"(image)?captions?(text)?\d*",
    r"(text|prompt|description|sentence|reference|raw)s?\d*",
    r"comments?|alt(text)?",
)
_ORDINAL = re.compile(r"^(first|second|third|fourth|fifth|\d+(?:st|nd|rd|th))(?=\w)")  # As in "Second caption".
_SPLIT_HEADERS = (r"split",)
_CHOOSE = "Say which with --{0}-column, or for training data.{0}_column."


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, where there is one."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    style: str | None = None
    names: str | None = None
    objects: str | None = None


class Layout(NamedTuple):
    """Positions in a row."""

    image: int
    captions: list[int]
    split: int | None
    style: int | None
    names: int | None
    objects: int | None


def is_picture_name(cell: object) -> bool:
    return isinstance(cell, str) and _PICTURE.search(cell) is not None


def is_header(cells: Sequence[str], columns: Columns) -> bool:
    return bool(_find(cells, columns.image, _IMAGE_HEADERS) and _find(cells, columns.caption, _CAPTION_HEADERS))


def find_layout(file: Path, header: Sequence[str], sample: Sequence[Sequence[Any]], columns: Columns) -> Layout:
    """Go by the user's choice, then by the header, then by the cells of the first rows."""
    listing = ", ".join(repr(name.strip()) for name in header[:20] if name.strip())
    for wanted in filter(None, (columns.image, columns.caption, columns.split)):
        if not _find(header, wanted, ()):
            raise NoCaptionsError(f"{file} has no column {wanted!r}. Choose from {listing}.")
    values = [[row[i] for row in sample if i < len(row) and row[i] not in ("", None)] for i in range(len(header))]

    def mostly(test: Any, column: int) -> bool:
        return 2 * sum(bool(test(value)) for value in values[column]) > len(values[column])

    every = range(len(header))
    pictures = [] if columns.image else [i for i in every if mostly(is_picture_name, i)]
    named = _find(header, columns.image, _IMAGE_HEADERS)
    images = [i for i in named if i in pictures] or pictures or named
    if not images:
        raise NoCaptionsError(f"{file}: none of {listing} names the pictures. {_CHOOSE.format('image')}")

    splits = _find(header, columns.split, _SPLIT_HEADERS) or [
        i for i in every if values[i] and all(split_named(str(value)) for value in values[i])
    ]
    labels = [
        None if wanted == NO_COLUMN else next(iter(_find(header, wanted, (role,))), None)
        for role, wanted in (("style", columns.style), ("names", columns.names), ("objects", columns.objects))
    ]
    captions = _find(header, columns.caption, _CAPTION_HEADERS) or [
        i for i in every if i not in (*images, *splits, *labels) and mostly(_is_prose, i)
    ]
    if not captions:
        raise NoCaptionsError(f"{file}: none of {listing} holds captions. {_CHOOSE.format('caption')}")
    # Numbered columns, such as caption_1 and caption_2, are all captions. Others may be translations or notes.
    if len({_stem(header[i]).rstrip("0123456789") or i for i in captions}) > 1:
        rivals = " or ".join(repr(header[i].strip()) for i in captions[:20])
        raise CaptionerError(
            f"{file}: the captions could be in column {rivals}. {_CHOOSE.format('caption')} "
            "To read them all, head them caption_1, caption_2 and so on."
        )
    others = [i for i in every if i not in (*images, *captions, *splits, *labels) and mostly(_is_prose, i)]
    if others and not columns.caption:
        read, unread = (", ".join(repr(header[i].strip()) for i in group[:20]) for group in (captions, others))
        log.info("%s: reading captions from %s, and not from %s.", file, read, unread)
    return Layout(images[0], captions, next((i for i in splits if i not in captions), None), *labels)


def to_entries(file: Path, unit: str, rows: Iterable[tuple[int, Sequence[Any]]], layout: Layout) -> list[Entry]:
    """Read full-width rows, each with the number of its line or item."""
    entries = []
    for number, row in rows:
        try:
            entries.append(_entry(row, layout))
        except ValueError as error:
            raise CaptionerError(f"{file}, {unit} {number}: {error}") from None
    return entries


def _entry(row: Sequence[Any], layout: Layout) -> Entry:
    name = row[layout.image]
    if isinstance(name, str):
        name = _CAPTION_NUMBER.sub("", name.strip())
    if name == "" or type(name) not in (str, int):
        raise ValueError("no picture is named. Give the picture's name beside each caption.")
    label = "" if layout.split is None else str(row[layout.split] or "").strip()
    split = split_named(label) if label else None
    if label and not split:
        raise ValueError(f"{label[:40]!r} is not a split. Use train, val or test.")
    captions = clean_captions([text for i in layout.captions for text in _texts(row[i])])
    style = "" if layout.style is None else "".join(clean_captions([str(row[layout.style] or "")]))
    names = () if layout.names is None else _nouns(row[layout.names])
    objects = None if layout.objects is None or row[layout.objects] in (None, "") else _nouns(row[layout.objects])
    return Entry(str(name), captions, name, split, style, names, objects)


def _nouns(value: Any) -> tuple[str, ...]:
    """A list, or text with commas between the nouns."""
    try:
        return clean_captions(noun for text in _texts([] if value == "[]" else value) for noun in text.split(","))
    except ValueError:
        return ()


def _texts(value: Any) -> list[str]:
    if isinstance(value, str):
        if value.lstrip().startswith(("['", '["')):  # A list in one cell, as pandas writes it.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return _texts(ast.literal_eval(re.sub(r"'\s+'", "', '", value.strip())))  # NumPy leaves out commas.
        return [value]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    if isinstance(value, dict) and (key := next((k for k in ("raw", "caption", "text") if k in value), None)):
        return _texts(value[key])
    if value is None or value != value:  # pandas writes an empty cell as NaN.
        return []
    raise ValueError(f"a caption must be text or a list of texts, not {value!r:.40}.")


def _find(header: Sequence[str], wanted: str | None, patterns: Iterable[str]) -> list[int]:
    for pattern in [re.escape(_plain(wanted))] if wanted else patterns:
        if found := [
            i for i, name in enumerate(header) if re.fullmatch(pattern, _plain(name) if wanted else _stem(name))
        ]:
            return found
    return []


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", "".join(clean_captions([name])).casefold())


def _stem(name: str) -> str:
    return _ORDINAL.sub("", _plain(name))


def _is_prose(value: object) -> bool:
    """Words, unlike a label, a date or a number. Some scripts have no spaces."""
    text = str(value).strip()
    return (" " in text or not text.isascii()) and any(map(str.isalpha, text)) and not is_picture_name(text)
