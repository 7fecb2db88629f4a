"""What each caption that captioner wrote was made from, kept in a hidden file beside the captions.

A rerun needs it to tell current captions from stale ones, and both from a person's. The readers of data sets need it
to tell a model's captions from people's.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from captioner.atomic import is_stream
from captioner.errors import CaptionerError

SUFFIX = ".captioner"
SAMPLED = 50
_OWN_JSON_LINE = re.compile(rb'\{"image": ".*", "caption": ".*", "score": [-+.\de]+[,}]')


@dataclass(frozen=True, slots=True)
class Origin:
    """One line of a ledger."""

    key: str  # The picture as its row names it, or the name of its sidecar.
    caption: str
    by_model: bool = True
    recipe: dict[str, Any] = field(default_factory=dict)  # The model's digest, and the settings.
    confidence: float = 1.0
    picture: str = ""  # The picture's name, where the key is only a number.
    digest: str = ""  # Of the picture's file. Empty marks a caption that is due to be replaced.
    stamp: str = ""  # The file's size and times. While they stay the same, it need not be read again.


class Ledger:
    """Lines are only ever added, each before its caption is written, so a kill at any moment leaves it true."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.origins: dict[str, list[Origin]] = defaultdict(list)  # By key, oldest first.
        recipes: dict[str, dict[str, Any]] = {}
        for line in file.read_bytes().splitlines() if os.path.isfile(file) else ():  # noqa: PTH113
            try:
                fields = json.loads(line)
                recipe = fields.pop("recipe")
                origin = Origin(**fields, recipe=recipes.setdefault(repr(recipe), dict(recipe)))  # One copy in memory.
                self.origins[origin.key].append(origin)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                continue  # A line that a kill cut short. Its caption was never written.

    @staticmethod
    def beside(output: Path) -> Path:
        """The ledger of a file of captions."""
        output = Path(os.path.realpath(output))
        name = os.fsencode(output.name)
        return output.with_name(f".{output.name if len(name) < 240 else hashlib.sha256(name).hexdigest()}{SUFFIX}")

    def origin_of(self, key: str, caption: str) -> Origin | None:
        """None means that a person wrote or edited the caption, or that it is older than the ledger."""
        return next((origin for origin in reversed(self.origins.get(key, ())) if origin.caption == caption), None)

    def latest(self, key: str) -> Origin | None:
        return origins[-1] if (origins := self.origins.get(key)) else None


def record_origins(ledger: Path, origins: Iterable[Origin]) -> None:
    # The line break comes first, so that a line cut short cannot spoil the next one.
    lines = ("\n" + json.dumps({name: getattr(origin, name) for name in Origin.__slots__}) for origin in origins)
    if text := "".join(lines):
        if ledger.is_symlink() or is_stream(ledger):  # A folder of pictures may have come from anyone.
            raise CaptionerError(
                f"{ledger} should be captioner's record of its captions, but is no plain file; move it"
            )
        with ledger.open("ab") as file:
            file.write(text.encode())


def mark_as_own(output: Path, captions: Sequence[str]) -> None:
    """For a file that no run continues, some of its captions are enough to know it by."""
    if not is_stream(output):
        ledger = Ledger.beside(output)
        ledger.unlink(missing_ok=True)
        record_origins(ledger, (Origin(f"row {row}", caption) for row, caption in enumerate(captions[:SAMPLED])))


def is_own_sidecar(path: Path) -> bool:
    """Whether a `.txt` file holds a caption that a model wrote and nobody has edited."""
    ledger = _read_ledger(path.parent / SUFFIX)
    if ledger is None or path.name not in ledger.origins:
        return False
    origin = ledger.origin_of(path.name, read_sidecar(path))
    return origin is not None and origin.by_model


def is_own_output(path: Path) -> bool:
    """Whether a file of captions came from `caption` or `evaluate`, and still holds captions of theirs."""
    if not os.path.isfile(path):  # noqa: PTH113 - Path's raises on an overlong name.
        return False
    ledger = _read_ledger(Ledger.beside(path))
    if ledger is None:
        return is_own_json_lines(path)
    captions = [each[-1].caption for each in ledger.origins.values() if each[-1].by_model and each[-1].caption]
    content = path.read_bytes()  # A file that someone has since put in its place has none of them.
    sampled = captions[:: len(captions) // SAMPLED + 1]
    return any(text.encode(errors="replace") in content for each in sampled for text in (each, json.dumps(each)))


def is_own_json_lines(path: Path) -> bool:
    """This form shows where it came from even without a ledger, as when a shell redirected it."""
    with path.open("rb") as file:
        return bool(_OWN_JSON_LINE.match(file.readline(4096)))


def read_sidecar(path: Path) -> str:
    return " ".join(path.read_text("utf-8-sig", errors="replace").split())


def _read_ledger(file: Path) -> Ledger | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return _cached_ledger(file.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _cached_ledger(file: Path, *_: int) -> Ledger:
    return Ledger(file)
