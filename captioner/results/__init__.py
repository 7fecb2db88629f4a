"""What `captioner caption` writes: six forms, each of which a rerun can continue."""

from contextlib import AbstractContextManager, closing
from pathlib import Path

from captioner.errors import CaptionerError, Setting
from captioner.pictures.finding import IMAGE_SUFFIXES
from captioner.results.candidates import Candidate
from captioner.results.forms import CocoWriter, CsvWriter, JsonlWriter, TextWriter
from captioner.results.rows import RowWriter
from captioner.results.sidecars import SidecarWriter, TxtWriter, XmpWriter
from captioner.results.writer import CaptionJob, Writer

__all__ = ["FORMATS", "Candidate", "CaptionJob", "Writer", "open_writer"]

ROW_FORMATS: dict[str, type[RowWriter]] = {
    "text": TextWriter,
    "jsonl": JsonlWriter,
    "csv": CsvWriter,
    "coco": CocoWriter,
}
SIDECAR_FORMATS: dict[str, type[SidecarWriter]] = {"sidecar": TxtWriter, "xmp": XmpWriter}
FORMATS: dict[str, type[Writer]] = {**ROW_FORMATS, **SIDECAR_FORMATS}


def open_writer(
    format: str, output: Path | None, overwrite: bool, top: int, job: CaptionJob | None = None
) -> AbstractContextManager[Writer]:
    """Check the options and any earlier output. Nothing is written yet. No `output` means standard output."""
    form = Setting("format", format)
    if top > 1 and format in ("coco", *SIDECAR_FORMATS):
        raise CaptionerError(form, " holds one caption a picture; drop ", Setting("top"), ", or use text, jsonl or csv")
    if output and format in SIDECAR_FORMATS:
        raise CaptionerError(form, " writes a file beside each picture; drop ", Setting("output"))
    if output and output.suffix.lower() in IMAGE_SUFFIXES:
        raise CaptionerError(
            Setting("output", output), " names a picture; give the file that the captions should go to"
        )
    return closing(FORMATS[format](output, overwrite, top, job or CaptionJob()))
