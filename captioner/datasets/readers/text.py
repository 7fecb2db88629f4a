"""Bytes to text, and text to a caption."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import webencodings

from captioner.errors import CaptionerError

MAX_FILE_BYTES = 10**9

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff\ud800-\udfff]")


def read_text(file: Path) -> str:
    """The file's text, with every kind of line end as a newline."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise CaptionerError(f"{file} is over the limit of 1 GB for one captions file. Divide it into several.")
    try:
        text = webencodings.decode(file.read_bytes(), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CaptionerError(
            f"{file}, line {line}: the text is not UTF-8. Save it as UTF-8 (in Excel, as 'CSV UTF-8')."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def clean_captions(texts: Iterable[str]) -> tuple[str, ...]:
    """Collapse white space, compose accents, and drop control characters and empty captions."""
    captions = []
    for text in texts:
        text = text.strip()
        if "  " in text or not (text.isascii() and text.isprintable()):  # Few need it, and a file has a million.
            text = unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))
        if text:
            captions.append(text)
    return tuple(captions)
