"""From captions files to records, in splits."""

import hashlib
import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from captioner.datasets.names import SPLITS, fold
from captioner.datasets.readers.entries import Entry
from captioner.datasets.readers.folders import Part, read_source, read_split_lists
from captioner.datasets.readers.instances import label_objects
from captioner.datasets.readers.pictures import Pictures
from captioner.datasets.records import Dataset, ImageId, Record
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError
from captioner.paths import expand_home

log = logging.getLogger(__name__)

MIN_VALIDATION_PICTURES = 2  # CIDEr is undefined for one.
MIN_PICTURES_TO_SPLIT = 200
DEFAULT_FRACTION = 0.1
MAX_STYLES = 16


@dataclass(slots=True)
class _Picture:
    name: str
    id: ImageId
    path: Path
    captions: tuple[str, ...]
    split: str | None
    entries: list[Entry]


def load_dataset(source: DataSource) -> Dataset:
    """Read a data set without opening its pictures, and make the splits that it lacks."""
    fractions = [DEFAULT_FRACTION if f is None else f for f in (source.val_fraction, source.test_fraction)]
    if not (min(fractions) >= 0 and sum(fractions) < 1):
        raise CaptionerError("data.val_fraction and data.test_fraction must be 0 or more, and their sum below 1.")
    form, parts, finder = read_source(source)
    pictures = _gather(parts, finder)
    pictures = _infer_splits(pictures, parts, finder)
    _complete_splits(pictures, source)
    styles = {entry.style for picture in pictures for entry in picture.entries} - {""}
    if len(styles) > MAX_STYLES and not source.style_column:
        log.info("The style column has %d values, so it is not read as styles of caption.", len(styles))
        styles.clear()
    splits = {split: _records([p for p in pictures if p.split == split], bool(styles)) for split in SPLITS}
    if source.instances:
        splits = label_objects(splits, expand_home(source.root) / expand_home(source.instances))
    return Dataset(form, {split: records for split, records in splits.items() if records})


def read_references(
    file: Path,
    images: Path | None = None,
    split: str | None = None,
    *,
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
) -> list[Record]:
    """Read a captions file or a folder in any form: all of it, or one split. The pictures need not exist."""
    if not file.exists():
        raise CaptionerError(f"{file} does not exist. Name a captions file, or a folder that has one.")
    is_folder = file.is_dir()
    root, annotations = (file, None) if is_folder else (file.parent, Path(file.name))
    images = images and images.absolute()
    source = DataSource("custom", root, annotations, images, image_column, caption_column, split_column)
    _, parts, finder = read_source(source)
    pictures = _gather(parts, finder if is_folder or images else None)
    if split is None:
        return _records(pictures)
    pictures = _infer_splits(pictures, parts, finder)
    given = {picture.split for picture in pictures}
    if is_folder and (split == "train" or split not in given):
        _complete_splits(pictures, source)  # The splits that training on this folder makes.
    if records := _records([picture for picture in pictures if picture.split == split]):
        return records
    names = ", ".join(name for name in SPLITS if name in given)
    raise CaptionerError(f"{file} has no {split} split. Leave the split out{names and ', or choose from '}{names}.")


def _gather(parts: list[Part], finder: Pictures | None) -> list[_Picture]:
    """Join each picture's rows. A picture that is listed in two splits stays in both, for `inspect` to report."""
    found: dict[tuple[str, str | None], _Picture] = {}
    owners: dict[str, tuple[Part, _Picture]] = {}
    bare: dict[str, str] = {}
    for part in parts:
        rows: dict[tuple[str, str | None], list[Entry]] = {}
        for entry in part.annotations.entries:
            rows.setdefault((entry.name, entry.split or part.split), []).append(entry)
        for (name, split), entries in rows.items():
            path = finder.find(name, part.near, part.split) if finder else part.near / name
            captions = tuple(text for row in entries for text in row.captions) if entries[1:] else entries[0].captions
            picture, place = (
                _Picture(name, entries[0].id, path, captions, split, entries),
                str(path) if finder else name,
            )
            if not captions:
                bare[place] = name
                continue
            owner, first = owners.setdefault(place, (part, picture))
            if owner is part or (split and first.split and split != first.split):
                if (twin := found.setdefault((place, split), picture)) is not picture:
                    twin.captions += captions  # Two spellings of one name.
                    twin.entries += entries
            elif sorted(first.captions) == sorted(captions):
                first.split = first.split or split
            elif {e.style for e in first.entries}.isdisjoint(e.style for e in entries):
                first.captions += captions
                first.entries += entries
            else:
                raise CaptionerError(
                    f"{owner.file} and {part.file} give different captions for {name}. "
                    "Name the file, or the folder of sidecars, to read with data.annotations."
                )
    if not found:
        raise CaptionerError(f"{parts[0].file} has no captions in it. Write one beside each picture's name.")
    if names := [name for place, name in bare.items() if place not in owners]:
        log.warning("Pictures left out for having no caption: %d, such as %s.", len(names), names[0])
    return list(found.values())


def _infer_splits(pictures: list[_Picture], parts: list[Part], finder: Pictures) -> list[_Picture]:
    """Where the captions give no splits, take them from lists of names, or else from the pictures' folders."""
    if any(picture.split for picture in pictures):
        return pictures
    lists = read_split_lists(parts)
    listed, rest = [], []
    for picture in pictures:
        name = fold(picture.name)
        splits = lists.get(name) or lists.get(name.rpartition(".")[0]) or lists.get(name.rpartition("/")[2]) or set()
        listed += [replace(picture, split=split) for split in splits]
        if not splits:
            rest.append(picture)
    if not listed:
        for picture in pictures:
            picture.split = finder.split_of(picture.path.parent)
    if rest and any(picture.split == "train" for picture in listed):
        log.info("Pictures left out for being in no split's list: %d, such as %s.", len(rest), rest[0].name)
        return listed
    return listed + rest


def _complete_splits(pictures: list[_Picture], source: DataSource) -> None:
    """Draw the missing splits from the training pictures, each by a hash of its own name alone."""
    given = {picture.split for picture in pictures}
    from_nothing = given in ({None}, {"val"}, {"test"})
    for picture in pictures:
        if from_nothing or not picture.split:
            picture.split = "train"
    if "val" in given and not from_nothing:
        return
    draws = sorted(((_draw(p.name), p) for p in pictures if p.split == "train"), key=lambda pair: pair[0])
    automatic = DEFAULT_FRACTION if len(draws) >= MIN_PICTURES_TO_SPLIT and source.val_fraction != 0 else 0
    val_share = automatic if source.val_fraction is None else source.val_fraction
    test_share = (automatic if source.test_fraction is None else source.test_fraction) if from_nothing else 0
    if not (val_share or test_share):
        if source.val_fraction is None:
            log.info("%d pictures are too few for validation to mean anything, so all are trained on.", len(draws))
        return
    tests = sum(draw < test_share for draw, _ in draws)
    vals = sum(draw < test_share + val_share for draw, _ in draws) - tests
    vals = max(vals, min(MIN_VALIDATION_PICTURES, (len(draws) - tests) // 2)) if val_share else 0
    for rank, (_, picture) in enumerate(draws[: tests + vals]):
        picture.split = "test" if rank < tests else "val"
    names = " and ".join(split for split in SPLITS if split in given) or "none"
    log.info(
        "Splits found: %s. Of %d pictures, holding out %d for val and %d for test.", names, len(draws), vals, tests
    )


def _draw(name: str) -> float:
    """Uniform in [0, 1). The extension is left out, so that a converted picture stays where it was."""
    digest = hashlib.sha256(fold(name).rsplit(".", 1)[0].encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _record(picture: _Picture, has_styles: bool) -> Record:
    entries = picture.entries
    styles = tuple(entry.style for entry in entries for _ in entry.captions) if has_styles else ()
    names = tuple(dict.fromkeys(name for entry in entries for name in entry.names))
    labelled = [entry.objects for entry in entries if entry.objects is not None]
    objects = tuple(dict.fromkeys(kind for kinds in labelled for kind in kinds)) if labelled else None
    return Record(picture.id, picture.path, picture.captions, styles, names, objects)


def _records(pictures: list[_Picture], has_styles: bool = False) -> list[Record]:
    if len({picture.split for picture in pictures}) > 1:  # All splits at once: one record for each picture.
        merged: dict[Path, _Picture] = {}
        for picture in pictures:
            if (twin := merged.setdefault(picture.path, picture)).captions != picture.captions:
                merged[picture.path] = replace(
                    twin, captions=twin.captions + picture.captions, entries=twin.entries + picture.entries
                )
        pictures = list(merged.values())
    records = [_record(picture, has_styles) for picture in pictures]
    if len({record.id for record in records}) < len(records):  # Such as a/1.jpg and b/1.jpg, from two files.
        top = os.path.commonpath([record.path.absolute() for record in records])
        records = [replace(record, id=record.path.absolute().relative_to(top).as_posix()) for record in records]
    return sorted(records, key=lambda record: (isinstance(record.id, str), record.id))
