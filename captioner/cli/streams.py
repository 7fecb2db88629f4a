"""Standard streams that are always there, and that show any file name or caption as plain text."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

_CONTROL = re.compile(r"(?!\A\r)[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A progress bar starts with a carriage return.
_CURSOR_UP = re.compile(r"(\x1b\[A)+")  # A second progress bar writes this, alone.


class PlainText:
    """Writes control characters, which a terminal would obey, and letters that it lacks, as escapes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        shown = text if _CURSOR_UP.fullmatch(text) else _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(shown.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def plain_streams() -> Iterator[None]:
    # Python makes a closed stream None. Writing results to the stand-in fails, as it should, since it is read-only.
    for name, flags, mode in (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode))
    os.environ["PYTHON_COLORS"] = "0"  # From Python 3.14, argparse would colour its help.
    try:
        with redirect_stdout(cast(TextIO, PlainText(sys.stdout))), redirect_stderr(cast(TextIO, PlainText(sys.stderr))):
            yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on exit.
