"""How a data set is read, and what is left out of it. `inspect` prints this, and settings override it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from captioner.datasets.readers.annotations import CaptionsFile


@dataclass
class Description:
    """Every file, caption and picture under the root is either used, or is in `left_out`."""

    title: str = ""  # Of a published data set.
    captions: list[CaptionsFile] = field(default_factory=list)
    lists: list[CaptionsFile] = field(default_factory=list)  # Files that give pictures a split and no caption.
    splits_from: list[str] = field(default_factory=list)
    styles: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # By reason, the files, captions or pictures.

    @property
    def form(self) -> str:
        forms = " and ".join(dict.fromkeys(file.form for file in self.captions))
        return f"{self.title}, {forms}" if self.title else forms

    def leave_out(self, reason: str, items: Sequence[object]) -> None:
        if items:
            self.left_out.setdefault(reason, []).extend(map(str, items))

    def left_out_lines(self) -> list[str]:
        return [f"{reason}: {len(items):,}, such as {items[0]}" for reason, items in self.left_out.items()]
