"""From the rows of the captions files to pictures, each with all that is said about it."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from captioner.datasets.description import Description
from captioner.datasets.picture_folder import PictureFolder
from captioner.datasets.readers.annotations import Annotation, CaptionsFile
from captioner.datasets.records import Record
from captioner.errors import CaptionerError, Setting
from captioner.text.markers import drop_markers, find_marker

MAX_STYLES = 16


@dataclass(slots=True)
class AnnotatedPicture:
    path: Path
    split: str | None
    annotations: list[Annotation]

    @property
    def name(self) -> str:
        return self.annotations[0].name

    @property
    def captions(self) -> tuple[str, ...]:
        first, *others = self.annotations
        return tuple([text for row in self.annotations for text in row.captions]) if others else first.captions

    def record(self, has_styles: bool) -> Record:
        rows = self.annotations
        styles = tuple(row.style for row in rows for _ in row.captions) if has_styles else ()
        names, objects = rows[0].names, rows[0].objects
        if len(rows) > 1:
            names = tuple(dict.fromkeys(name for row in rows for name in row.names))
            labelled = [row.objects for row in rows if row.objects is not None]
            objects = tuple(dict.fromkeys(kind for kinds in labelled for kind in kinds)) if labelled else None
        return Record(rows[0].id, self.path, self.captions, styles, names, objects, self.name)


def settle_styles(description: Description, is_chosen: bool) -> None:
    """Art and fashion tables have a style column too. Its many values describe the pictures, not the captions."""
    written = Counter(row.style for file in description.captions for row in file.annotations if row.style)
    commonest: dict[str, str] = {}  # `Short` and `short.` are one style.
    for style, _ in written.most_common():
        commonest.setdefault(_style_key(style), style)
    are_styles = is_chosen or len(commonest) <= MAX_STYLES
    description.styles = sorted(commonest.values()) if are_styles else []
    spelling = {style: commonest[_style_key(style)] if are_styles else "" for style in written}
    for file in description.captions:
        if "style" in file.columns:
            file.annotations = [row._replace(style=spelling.get(row.style, "")) for row in file.annotations]
            if not are_styles:
                del file.columns["style"]
                description.leave_out(f"style columns with over {MAX_STYLES} values", [file.path])


def _style_key(style: str) -> str:
    return unicodedata.normalize("NFKC", style).casefold().rstrip(".")


def drop_caption_markers(description: Description) -> None:
    for file in description.captions:
        if find_marker(text for row in file.annotations for text in row.captions):
            markers = (find_marker([text]) for row in file.annotations for text in row.captions)
            description.leave_out("markers in captions", list(filter(None, markers)))
            file.annotations = [
                row._replace(captions=tuple(filter(None, map(drop_markers, row.captions)))) for row in file.annotations
            ]


def join_rows(description: Description, folder: PictureFolder | None, *, audit: bool = False) -> list[AnnotatedPicture]:
    """A picture that is listed in two splits stays in both, for `inspect` to report.

    With no folder to look in, a picture is known by its name alone. `audit` also counts the folder's other pictures.
    """
    found: dict[tuple[str, str | None], AnnotatedPicture] = {}
    firsts: dict[str, tuple[CaptionsFile, AnnotatedPicture]] = {}
    bare: dict[str, Path] = {}
    homes = {file.near for file in description.captions}
    for file in description.captions:
        for picture in _pictures_of(file, folder, homes):
            place, split = _place(picture.path) if folder else picture.name, picture.split
            if not any(row.captions for row in picture.annotations):
                bare[place] = picture.path
                continue
            first_file, first = firsts.setdefault(place, (file, picture))
            if first_file is file or (split and first.split and split != first.split):
                if (earlier := found.setdefault((place, split), picture)) is not picture:
                    earlier.annotations += picture.annotations  # Two spellings of one name.
                continue
            first.split = first.split or split
            if {row.style for row in first.annotations}.isdisjoint(row.style for row in picture.annotations):
                first.annotations += picture.annotations
            elif sorted(first.captions) == sorted(picture.captions):
                description.leave_out("captions that another file gives too", [file.path] * len(picture.captions))
            else:
                raise CaptionerError(
                    f"{first_file.path} and {file.path} give different captions for {picture.name}. "
                    "Name the file, or the folder of sidecars, to read with ",
                    Setting("data.annotations"),
                )
    if not found:
        raise CaptionerError(f"{description.captions[0].path} has no captions in it. Write one for each picture.")
    if audit and folder:
        bare |= {_place(path): path for path in folder.paths}
    description.leave_out("pictures with no caption", [path for place, path in bare.items() if place not in firsts])
    return list(found.values())


def _place(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - One spelling for a path, without asking the disk.


def _pictures_of(file: CaptionsFile, folder: PictureFolder | None, homes: set[Path]) -> Sequence[AnnotatedPicture]:
    # An empty cell in a column of splits means training.
    split = file.split or ("train" if any(row.split for row in file.annotations) else None)
    rows: dict[tuple[str, str | None], list[Annotation]] = {}
    for row in file.annotations:
        rows.setdefault((row.name, row.split or split), []).append(row)
    if not folder:
        return [AnnotatedPicture(file.near / name, split, group) for (name, split), group in rows.items()]
    paths = folder.locate([name for name, _ in rows], file.near, file.split, homes)
    return [AnnotatedPicture(paths[name], split, group) for (name, split), group in rows.items()]
