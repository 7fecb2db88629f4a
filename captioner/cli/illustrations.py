"""The attention figures and the report that `caption` writes beside its captions."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from captioner.errors import CaptionerError
from captioner.pictures.loading import ImageError

if TYPE_CHECKING:
    from captioner.decoding.captions import Caption

log = logging.getLogger(__name__)
FIGURE_SUFFIX = ".attention.png"
MAX_NAME_BYTES = 255


class Illustrations:
    """The drawing libraries are slow to import, so they are imported only when asked for."""

    def __init__(self, inputs: Sequence[Path], figures: Path | None, page: Path | None) -> None:
        self.figures, self.page, self.wanted = figures, page, bool(figures or page)
        self.drawn = self.added = 0
        if self.wanted:
            folders = (path if os.path.isdir(path) else path.parent for path in inputs)  # noqa: PTH112
            self.top = Path(os.path.commonpath([os.path.abspath(folder) for folder in folders]))  # noqa: PTH100
        if page:
            from captioner.reports.page import Report

            self.report = Report("Captions", root=self.top)

    def add(self, path: Path, best: "Caption", held: str | CaptionerError) -> None:
        """The report shows the caption that the output holds, which may be a person's, or says why it has none."""
        from captioner.reports.captioned import CaptionedPicture

        entry = CaptionedPicture.of(path, best)
        self.added += 1
        if isinstance(held, CaptionerError):
            self.leave_out(path, held)
        elif self.page:
            self.report.add(entry if held.split() == best.text.split() else CaptionedPicture(path, held))
        if self.figures:
            from captioner.reports.attention import save_attention_figure

            # The photo's folders and whole name are kept, so no two photos share a figure.
            folder, name = os.path.split(os.path.relpath(path, self.top))
            try:
                save_attention_figure(entry, self.figures / folder / figure_name(name))
                self.drawn += 1
            except ImageError as error:
                log.warning("No figure for %s", error)

    def leave_out(self, path: Path, reason: CaptionerError) -> None:
        if self.page:
            self.report.leave_out(path, reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self.figures and self.added:
            log.info("Drew %d figures in %s.", self.drawn, self.figures)
        if self.page and self.added:
            self.report.interrupted = error_type is not None
            log.info("Wrote %s", self.report.write(self.page))


def figure_name(picture: str) -> str:
    """A name that would be too long for the disk ends in a hash of the whole."""
    encoded = os.fsencode(picture)
    if len(encoded) + len(FIGURE_SUFFIX) > MAX_NAME_BYTES:
        picture = f"{encoded[:220].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:12]}"
    return picture + FIGURE_SUFFIX
