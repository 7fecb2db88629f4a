"""The start, end and padding markers that other captioning code leaves in its captions. They are not words."""

import re
from collections.abc import Iterable

_NAMES = "start|end|startseq|endseq|sos|bos|eos|pad"
_MARKER = re.compile(
    rf"<(?:{_NAMES}|/?s|\|(?:start|end)oftext\|)>|\[(?:{_NAMES}|cls|sep)\]|\b(?:start|end)seq\b", re.IGNORECASE
)


def find_marker(texts: Iterable[str]) -> str | None:
    """The first marker in any of the texts."""
    for text in texts:
        could_have_one = "<" in text or "[" in text or "seq" in text.lower()  # Far quicker than the search.
        if could_have_one and (match := _MARKER.search(text)):
            return match[0]
    return None


def drop_markers(text: str) -> str:
    return " ".join(_MARKER.sub(" ", text).split())
