"""Which column of a table holds what. The user's choice comes first, then the header, then the cells."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile
from typing import Any

from captioner.datasets.names import is_picture_name, split_among_words
from captioner.datasets.readers.annotations import NoCaptionsError, NoSuchColumnError, Request
from captioner.datasets.readers.table import Columns, Table, as_list
from captioner.datasets.readers.text import clean_captions
from captioner.datasets.source import NO_COLUMN
from captioner.errors import CaptionerError

SAMPLE_ROWS = 100

# Headers, in lower case and without separators, from the surest to the least sure.
_IMAGE_HEADERS = (
    r"(image|img|photo|picture)?file(name)?|(image|img|photo|picture)(name|path)?s?|(file)?path",
    r"(image|img|photo|picture)id",
    r"id|name",
)
_CAPTION_HEADERS = (
    r"(image)?captions?(text)?\d*",
    r"(text|prompt|description|sentence|reference|raw|answer|response|conversation|message)s?\d*",
    r"comments?|alt(text)?",
)
_PREDICTION_HEADER = r"(model)?(pred(iction|icted)?|generat(ed|ion)|hyp(othesis)?)(caption|text|answer)?s?|candidate"
_PREDICTION_HEADERS = (_PREDICTION_HEADER, r"(model)?(output|response)s?", _CAPTION_HEADERS[0], r"text|description")
_REFERENCE_HEADER = r"(ref(erence)?|answer|gt|gold|(ground)?truth|true|target|label|human|actual)(caption|text)?s?\d*"
_SPLIT_HEADER = r"\w*split|partition|k?fold|is(train|val|valid|test)"
_ORDINAL = re.compile(r"^(first|second|third|fourth|fifth|\d+(?:st|nd|rd|th))(?=\w)")  # As in "Second caption".


def is_header(cells: Sequence[str], request: Request) -> bool:
    """Whether a line names a column of pictures, and one of captions or splits."""
    others = (*_CAPTION_HEADERS, *_PREDICTION_HEADERS, _REFERENCE_HEADER, _SPLIT_HEADER)
    return bool(_headed(cells, request.image, _IMAGE_HEADERS) and _headed(cells, request.caption, others))


def choose_columns(table: Table, request: Request) -> Columns:
    every = range(len(table.header))
    for wanted in (request.caption, request.split):
        _require(table, wanted)
    image = choose_image_column(table, request)
    labels = {
        role: next(iter(_headed(table.header, getattr(request, role), [role])), None)
        for role in ("style", "names", "objects")
    }
    split = choose_split_column(table, request, image)
    free = [column for column in every if column not in (image, split, *labels.values())]
    is_pair = not table.has_header and len(every) == 2  # Then a single word is a caption too, but a number is not.
    prose = [column for column in free if _mostly(table, column, _has_letters if is_pair else _is_prose)]
    if request.caption:
        captions = _headed(table.header, request.caption, ())[:1]
    elif request.predictions:
        captions = _prediction_columns(table, free, prose)
    else:
        captions = _caption_columns(table, request, image, free, prose)
    if not captions:
        raise NoCaptionsError(
            f"{table.file}: none of {table.listing(every)} holds captions. Say which does with ",
            request.setting("caption"),
        )
    # Numbered columns, such as caption_1 and caption_2, are all captions. Others may be translations or notes.
    if len({_stem(table.header[column]) or column for column in captions}) > 1:
        raise CaptionerError(
            f"{table.file}: the captions could be in column {table.listing(captions, ' or ')}. Say which with ",
            request.setting("caption"),
            "" if request.predictions else ", or head them caption_1, caption_2 and so on to read them all.",
        )
    if request.predictions:
        prose = [column for column in free if _mostly(table, column, _has_letters)]  # A model may write one word.
    is_doubtful = not (request.caption or request.taken)
    unread = [column for column in prose if is_doubtful and column not in captions]
    image_id = next(iter(_headed(table.header, "image_id", ())), None)
    captions = captions[:1] if request.predictions else captions  # The others are runners-up.
    return Columns(image, captions, split, **labels, id=image_id, unread=unread)


def choose_image_column(table: Table, request: Request) -> int:
    _require(table, request.image)
    every, headed = range(len(table.header)), _headed(table.header, request.image, _IMAGE_HEADERS)
    if request.image:
        return headed[0]
    tests: list[Callable[[Any], bool]] = [is_picture_name, lambda name: request.is_on_disk(str(name))]
    for test in tests:
        for column in (*headed, *every):
            if _mostly(table, column, test):
                return column
    # References and predictions need no pictures, so bare ids will do. Sentences will not.
    for column in headed if table.has_header else [0]:
        if not _mostly(table, column, lambda name: len(str(name).split()) > 2):
            return column
    raise NoCaptionsError(
        f"{table.file}: no column names a picture, of {table.listing(every)}. Add one, or say which does with ",
        request.setting("image"),
    )


def choose_split_column(table: Table, request: Request, image: int) -> int | None:
    """A column that is headed as splits, or looks like them. Reading it then refuses any value that is no split."""
    if request.split or request.predictions:
        return next(iter(_headed(table.header, request.split, ())), None)
    alike = [column for column in range(len(table.header)) if column != image and _holds_splits(table, column)]
    found = _headed(table.header, None, ["split"]) or alike or _headed(table.header, None, [_SPLIT_HEADER])
    if len(found) > 1:
        raise CaptionerError(
            f"{table.file}: the splits could be in column {table.listing(found, ' or ')}. Say which with ",
            request.setting("split"),
        )
    return found[0] if found else None


def _holds_splits(table: Table, column: int) -> bool:
    """At least half of its distinct values are splits. So `train` among `bus` and `car` is a vehicle."""
    labels = set()
    for value in table.values(column):
        labels.add(str(value))
        if len(labels) > 12:
            return False
    return 0 < len(labels) <= 2 * sum(bool(split_among_words(label)) for label in labels if " " not in label.strip())


def _caption_columns(table: Table, request: Request, image: int, free: list[int], prose: list[int]) -> list[int]:
    def best(columns: list[int]) -> list[int]:
        return _headed(table.header, None, _CAPTION_HEADERS, columns) or [c for c in columns if c in prose]

    predicted = _headed(table.header, None, [_PREDICTION_HEADER]) + _headed(table.header, request.taken, ())
    free = [column for column in free if column not in predicted]
    if varied := best([column for column in free if not _is_constant(table, column)]):
        return [column for column in free if column in varied or _is_numbered_like(table, column, varied[0])]
    constant = best(free)
    # A few pictures may share a caption by chance, where the table leaves no doubt that it is one.
    is_sure = not table.has_header or _headed(table.header, None, _CAPTION_HEADERS[:1], constant)
    if constant and len({str(name) for name in table.values(image)}) >= (10 if is_sure else 3):
        raise NoCaptionsError(
            f"{table.file}: column {table.listing(constant)} has one text for every picture, so it is no caption. "
            "Name the column of captions, even if it is that one, with ",
            request.setting("caption"),
        )
    return constant


def _prediction_columns(table: Table, free: list[int], prose: list[int]) -> list[int]:
    """A file of predictions often holds the references too, so only a prediction's own header settles it."""
    if found := _headed(table.header, None, _PREDICTION_HEADERS[:2], free):
        return found
    references = _headed(table.header, None, [f"{_REFERENCE_HEADER}|candidates"])  # And our own runners-up.
    headed = _headed(table.header, None, _PREDICTION_HEADERS[2:], free)
    rivals = [column for column in prose if column not in references]
    return sorted({*headed, *(column for column in rivals if not _is_constant(table, column))}) or rivals


def _is_constant(table: Table, column: int) -> bool:
    """Whether there are several rows, and each has the same text."""
    first = next(table.values(column), None)
    same = sum(1 for _ in takewhile(lambda value: value == first, table.values(column)))
    return same == len(table.rows) > 1


def _is_numbered_like(table: Table, column: int, other: int) -> bool:
    return _stem(table.header[column]) == _stem(table.header[other]) != ""


def _require(table: Table, wanted: str | None) -> None:
    if wanted and wanted != NO_COLUMN and not _headed(table.header, wanted, ()):
        every = range(len(table.header))
        raise NoSuchColumnError(f"{table.file} has no column {wanted!r}. Choose from {table.listing(every)}.")


def _mostly(table: Table, column: int, test: Callable[[Any], object]) -> bool:
    sample = [items[0] for value in islice(table.values(column), SAMPLE_ROWS) if (items := as_list(value))]
    return 2 * sum(bool(test(value)) for value in sample) > len(sample)


def _headed(
    header: Sequence[str], wanted: str | None, patterns: Iterable[str], among: Sequence[int] | None = None
) -> list[int]:
    """The columns with the header that is wanted, or else those that fit the first pattern that any fits."""
    columns = range(len(header)) if among is None else among
    if wanted:
        return [column for column in columns if _plain(header[column]) == _plain(wanted) != NO_COLUMN]
    names = {column: _ORDINAL.sub("", _plain(header[column])) for column in columns}
    fitting = ([column for column, name in names.items() if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, fitting), [])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", "".join(clean_captions([name[:200]])).casefold())


def _stem(name: str) -> str:
    """A header without its number: `caption` for `caption_2` and for `Second caption`."""
    return _ORDINAL.sub("", _plain(name)).rstrip("0123456789")


def _is_prose(value: object) -> bool:
    """Words, unlike a label, a date or a number. Some scripts have no spaces."""
    text = str(value).strip()[:1000]
    return (" " in text or not text.isascii()) and _has_letters(text) and not is_picture_name(str(value))


def _has_letters(value: object) -> bool:
    return any(map(str.isalpha, str(value)))
