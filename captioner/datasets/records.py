"""The one form that every reader gives, whatever the files looked like."""

from dataclasses import dataclass, field
from pathlib import Path

ImageId = int | str


@dataclass(frozen=True, slots=True)
class Record:
    """A picture and its captions, as written but with white space collapsed."""

    id: ImageId  # What COCO's results format calls it: the annotations' own id, or else its name in them.
    path: Path
    captions: tuple[str, ...]
    styles: tuple[str, ...] = ()  # The style of each caption, with "" for none. Empty if the data names no styles.
    names: tuple[str, ...] = ()  # Nouns that would rightly name the main subject.
    objects: tuple[str, ...] | None = None  # Every labelled kind of object in it. None if it was not labelled.
    name: str = field(default="", compare=False)  # As the captions file writes it.
