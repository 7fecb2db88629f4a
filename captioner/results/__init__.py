"""What `captioner caption` writes: five forms, each of which a rerun can continue."""

from contextlib import AbstractContextManager, closing
from pathlib import Path

from captioner.errors import CaptionerError
from captioner.pictures.finding import IMAGE_SUFFIXES
from captioner.results.candidates import Candidate
from captioner.results.rows import CocoWriter, CsvWriter, JsonlWriter, TextWriter
from captioner.results.writer import SidecarWriter, Writer

__all__ = ["FORMATS", "Candidate", "Writer", "open_writer"]

FORMATS: dict[str, type[Writer]] = {
    "text": TextWriter,
    "jsonl": JsonlWriter,
    "csv": CsvWriter,
    "coco": CocoWriter,
    "sidecar": SidecarWriter,
}


def open_writer(format: str, output: Path | None, overwrite: bool, top: int) -> AbstractContextManager[Writer]:
    """Check the options and any earlier output. Nothing is written yet. No `output` means standard output."""
    if top > 1 and format in ("coco", "sidecar"):
        raise CaptionerError(f"--format {format} holds one caption a picture; drop --top, or use text, jsonl or csv")
    if output and format == "sidecar":
        raise CaptionerError("--format sidecar writes a .txt file beside each picture; drop --output")
    if output and output.suffix.lower() in IMAGE_SUFFIXES:
        raise CaptionerError(f"--output {output} names a picture; give the file that the captions should go to")
    return closing(FORMATS[format](output, overwrite, top))
