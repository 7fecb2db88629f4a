"""The error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CaptionerError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause and says what to do."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional extra's packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CaptionerError(f'this needs {error.name}; in captioner\'s folder: pip install -e ".[{extra}]"') from error


def describe_invalid(error: "ValidationError", prefix: str = "") -> str:
    """The first bad setting, by its dotted name."""
    first = error.errors()[0]
    key = prefix + ".".join(map(str, first["loc"]))
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{key}: there is no such setting"
    if first["type"].startswith("missing"):
        return f"{key}: a value is needed"
    return f"{key}: {first['msg'].replace('Input should', 'should')}, not {first['input']!r:.80}"
