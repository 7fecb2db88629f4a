"""Sidecars: a text file for each picture."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from captioner.datasets.readers.text import MAX_CAPTION_CHARACTERS, LongCaptionError, clean_captions, read_text
from captioner.datasets.source import SidecarReading
from captioner.errors import CaptionerError, Setting

SIDECAR_SUFFIXES = (".txt", ".caption")
MAX_SIDECAR_BYTES = 10 * MAX_CAPTION_CHARACTERS

_MARKUP = re.compile(r'\*\*|#+ |[-*•] |1[.)] |```|[{\[]\s*("|$)')  # At the start of a line.
_TWO_SENTENCES = re.compile(r"\w[.!?] [A-Z]")


def read_sidecars(files: Sequence[Path], reading: SidecarReading | None) -> list[tuple[str, ...]]:
    """Each file's captions. Unless `reading` says otherwise they are its lines, provided that they look like it."""
    texts = {file: _read(file) for file in files}
    captions = {}
    for file, text in texts.items():
        try:
            captions[file] = clean_captions([text] if reading == "whole" else text.split("\n"))
        except LongCaptionError as error:
            raise CaptionerError(f"{file}: {error}") from None
    if not reading:
        several = [file for file, lines in captions.items() if len(lines) > 1]
        # Captions in a list are sometimes careless, so prose shows only in most files. Markup shows in any one.
        prose = [file for file in several if _is_running_text(texts[file], captions[file])]
        marked_up = [file for file in several if any(map(_MARKUP.match, captions[file]))]
        if doubtful := marked_up or (prose if 2 * len(prose) > len(several) else []):
            raise CaptionerError(
                f"{doubtful[0]} has several lines, which look like one text. Say that each file is one caption with ",
                *(Setting("data.sidecars", "whole"), ", or that each line is one with "),
                Setting("data.sidecars", "lines"),
            )
    return [captions[file] for file in files]


def _read(file: Path) -> str:
    if file.stat().st_size > MAX_SIDECAR_BYTES:
        raise CaptionerError(f"{file} is over the limit of 1 MB for the captions of one picture. Shorten or remove it.")
    return read_text(file)


def _is_running_text(text: str, lines: Sequence[str]) -> bool:
    """Paragraphs, a label above its text, or a sentence that is wrapped."""
    has_paragraphs = re.search(r"\n\s*\n", text.strip()) and any(map(_TWO_SENTENCES.search, lines))
    is_wrapped = lines[-1][-1] in ".!?" and any(
        line[-1] not in '.!?"' and following[0].islower() for line, following in pairwise(lines)
    )
    return bool(has_paragraphs or is_wrapped or any(line.endswith(":") for line in lines))
