"""What `captioner caption` writes: six forms, each of which a rerun can continue."""

import os
from contextlib import AbstractContextManager, closing
from pathlib import Path

from captioner.errors import CaptionerError, Setting
from captioner.pictures.finding import IMAGE_SUFFIXES
from captioner.provenance import is_own_output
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
OTHER_KINDS_OF_FILE = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".xmp", ".html", ".htm")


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
    if output and output.suffix.lower() in OTHER_KINDS_OF_FILE:
        raise CaptionerError(
            Setting("output", output), f" cannot be a {output.suffix} file; end its name in .csv, .jsonl, .json or .txt"
        )
    if output and overwrite and _is_a_pictures_caption(Path(os.path.realpath(output))):
        raise CaptionerError(Setting("output", output), " is the sidecar of a picture; choose another name")
    return closing(FORMATS[format](output, overwrite, top, job or CaptionJob()))


def _is_a_pictures_caption(file: Path) -> bool:
    if file.suffix.lower() != ".txt" or not file.is_file() or not file.stat().st_size or is_own_output(file):
        return False
    pictures = (other for other in file.parent.iterdir() if other.suffix.lower() in IMAGE_SUFFIXES)
    return any(file.stem in (picture.stem, picture.name) for picture in pictures)
