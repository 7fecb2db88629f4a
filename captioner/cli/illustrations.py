"""The attention figures and the report that `caption` writes beside its captions."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.reports.captioned import CaptionedPicture

if TYPE_CHECKING:
    from captioner.decoding.captions import Caption

log = logging.getLogger(__name__)
FIGURE_SUFFIX = ".attention.png"


class Illustrations:
    """The drawing libraries are slow to import, so they are imported only when asked for."""

    def __init__(self, inputs: Sequence[Path], figures: Path | None, page: Path | None, *, overwrite: bool) -> None:
        self.figures, self.page, self.overwrite = figures, page, overwrite
        self.drawn = self.kept = self.added = 0
        if figures:
            folders = (path if path.is_dir() else path.parent for path in inputs)
            self.top = os.path.commonpath([os.path.abspath(folder) for folder in folders])  # noqa: PTH100
        if page:
            from captioner.reports.page import Report

            self.report = Report("Captions")

    def add(self, path: Path, caption: "Caption") -> None:
        entry = CaptionedPicture.of(path, caption)
        self.added += 1
        if self.page:
            self.report.add(entry)
        if self.figures:
            from captioner.reports.attention import save_attention_figure

            # The photo's folders and whole name are kept, so no two photos share a figure.
            figure = self.figures / (os.path.relpath(path, self.top) + FIGURE_SUFFIX)
            if figure.exists() and not self.overwrite:
                self.kept += 1
            else:
                save_attention_figure(entry, figure)
                self.drawn += 1

    def finish(self) -> None:
        if self.figures:
            kept = f" Kept {self.kept} that were there already (--overwrite redraws them)." if self.kept else ""
            log.info("Drew %d figures in %s.%s", self.drawn, self.figures, kept)
        if self.page and self.added:
            self.report.write(self.page)
            log.info("Wrote %s", self.page)
