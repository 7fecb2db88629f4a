"""What a reader is told, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError, Setting


@dataclass(frozen=True)
class Request:
    """What to read from a file. A column is the user's choice, or None to detect it."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    style: str | None = None
    names: str | None = None
    objects: str | None = None
    predictions: bool = False  # A system's captions are wanted, and not people's.
    taken: str | None = None  # The column of predictions, in a file that also holds their references.
    is_on_disk: Callable[[str], bool] = lambda _: False  # Whether a name without an extension is some picture's.

    def setting(self, role: str, value: object = None) -> Setting:
        """The setting that chooses a column."""
        of_predictions = {"caption": "prediction_column", "image": "prediction_image_column"}
        return Setting(of_predictions[role] if self.predictions else f"data.{role}_column", value)


class Annotation(NamedTuple):
    """Some or all of what is said about one picture."""

    name: str
    captions: tuple[str, ...]
    id: ImageId
    split: str | None = None
    style: str = ""
    names: tuple[str, ...] = ()
    objects: tuple[str, ...] | None = None


@dataclass
class CaptionsFile:
    """A file as it was read, or the sidecars of a folder."""

    path: Path
    form: str
    annotations: list[Annotation]
    columns: dict[str, str] = field(default_factory=dict)  # By role, the header or key that was read.
    left_out: dict[str, list[str]] = field(default_factory=dict)  # By reason, what was not.
    has_header: bool = True  # Without one, only the pictures that it names show that a file holds captions.
    split: str | None = None  # The split that its name or folder stands for.
    near: Path = Path()  # Where its pictures are looked for first.

    @property
    def caption_count(self) -> int:
        return sum(len(annotation.captions) for annotation in self.annotations)


class NoCaptionsError(CaptionerError):
    """The file is about something else, unlike a captions file with a fault. A search of a folder passes over it."""


class NoSuchColumnError(NoCaptionsError):
    """The file lacks a column that the user named."""
