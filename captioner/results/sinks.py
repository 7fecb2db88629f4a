"""Where rows go: a stream, or a file that is whole after each of them."""

import os
import sys
from pathlib import Path
from typing import BinaryIO

from captioner.errors import CaptionerError


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # A name's undecodable byte comes out as its JSON escape.


class StreamSink:
    """Standard output, a pipe or a device: the closing text can only come last."""

    def __init__(self, path: Path | None, closing: str) -> None:
        self._path, self._closing = path, closing
        self._stream = path.open("ab") if path else sys.stdout.buffer

    def put(self, text: str) -> None:
        self._stream.write(_encode(text))
        self._stream.flush()

    def close(self, lead: str) -> None:
        try:
            self.put(lead + self._closing)
        finally:
            if self._path:
                self._stream.close()


class FileSink:
    """Each row replaces what lies past byte `keep` and brings the closing text along, so a kill leaves a valid file."""

    def __init__(self, path: Path, closing: str, keep: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._closing, self._keep = path, closing, keep
        self._file: BinaryIO = path.open("r+b" if path.exists() else "xb")  # Old rows last until there is a new one.
        self._size = self._file.seek(0, os.SEEK_END)

    def put(self, text: str) -> None:
        if not self._is_unchanged():
            raise CaptionerError(f"{self._path} was changed by another program; run the command again to continue")
        self._file.seek(self._keep)
        self._keep += self._file.write(_encode(text))
        self._file.write(_encode(self._closing))
        self._size = self._file.truncate()  # This flushes too.

    def close(self, lead: str) -> None:
        """Without a row, a new file still gets its header, and a list that was cut short its end."""
        with self._file:
            if (not self._size or (self._keep and self._closing)) and self._is_unchanged():
                self.put(lead)

    def _is_unchanged(self) -> bool:
        status = self._path.stat()
        return os.path.samestat(status, os.fstat(self._file.fileno())) and status.st_size == self._size
