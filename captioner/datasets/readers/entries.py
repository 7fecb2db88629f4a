"""What a reader finds in a file, before the pictures are looked for."""

from typing import NamedTuple

from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError


class Entry(NamedTuple):
    """Some or all of one picture's captions."""

    name: str
    captions: tuple[str, ...]
    id: ImageId
    split: str | None = None
    style: str = ""
    names: tuple[str, ...] = ()
    objects: tuple[str, ...] | None = None


class Annotations(NamedTuple):
    form: str
    entries: list[Entry]


class NoCaptionsError(CaptionerError):
    """The file is about something else, unlike a captions file with a fault. A search of a folder passes over it."""
