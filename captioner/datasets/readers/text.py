"""Bytes to text, and text to a caption."""

import re
import stat
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import webencodings

from captioner.datasets.names import NAME_END
from captioner.datasets.readers.annotations import NoCaptionsError
from captioner.errors import CaptionerError

MAX_FILE_BYTES = 10**9
MAX_CAPTION_CHARACTERS = 100_000
_BLOCK_BYTES = 2**22

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x91\x93-\x9f\ufeff\ud800-\udfff]")
_SIGN_OF_A_ROW = re.compile(rf"{NAME_END}|[\r\n]\S*\d".encode())  # A picture's name, or an id.
_UNDECODED = re.compile("[\udc80-\udcff]")


class LongCaptionError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. Shorten or remove it.")


def read_text(file: Path) -> str:
    """The file's text, with every kind of line end as a newline."""
    require_utf8(file, text := read_any_text(file))
    return text


def read_any_text(file: Path) -> str:
    """Bytes that are not UTF-8 are kept, for `require_utf8` to refuse once the file turns out to matter."""
    check_readable(file)
    try:
        text = webencodings.decode(file.read_bytes(), "utf-8", errors="surrogateescape")[0]
    except UnicodeDecodeError:
        raise CaptionerError(f"{file} is damaged UTF-16 text. Save it again, as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def require_utf8(file: Path, text: str) -> None:
    if not text.isascii() and (match := _UNDECODED.search(text)):
        line = text.count("\n", 0, match.start()) + 1
        raise CaptionerError(
            f"{file}, line {line}: the text is not UTF-8. Save it as UTF-8 (in Excel, as 'CSV UTF-8')."
        )


def check_readable(file: Path) -> None:
    """Refuse, before it is held in memory, a file that could not be read in reasonable time and space."""
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
        raise NoCaptionsError(f"{file} is not an ordinary file. Save the captions in one.")
    if status.st_size > MAX_FILE_BYTES:
        raise CaptionerError(f"{file} is over the limit of 1 GB for one captions file. Divide it into several.")
    if status.st_size >= _BLOCK_BYTES and _has_endless_cell(file):
        raise CaptionerError(f"{file}: {LongCaptionError()}")


def _has_endless_cell(file: Path) -> bool:
    """Whether megabytes pass with no end of a cell: on one line, or inside quotes with no sign of another row."""
    quotes = 0
    with file.open("rb") as stream:
        while len(block := stream.read(_BLOCK_BYTES)) == _BLOCK_BYTES:
            quotes += (own_quotes := block.replace(b'\\"', b"").replace(b'""', b"").count(b'"'))
            is_one_line = b"\n" not in block and b"\r" not in block
            if not own_quotes and (is_one_line or (quotes % 2 and not _SIGN_OF_A_ROW.search(block))):
                return True
    return False


def clean_captions(texts: Iterable[str]) -> tuple[str, ...]:
    """Collapse white space, compose accents, and drop control characters and empty captions."""
    captions = []
    for text in texts:
        if len(text) > MAX_CAPTION_CHARACTERS:
            raise LongCaptionError
        text = text.strip()
        if "  " in text or not (text.isascii() and text.isprintable()):  # Few need it, and a file has a million.
            text = unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))
        if text:
            captions.append(text)
    return tuple(captions)
