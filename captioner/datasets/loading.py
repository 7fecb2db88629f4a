"""From a data set's settings to its records: detect the files, join their rows, and settle the splits."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from captioner.datasets.description import Description
from captioner.datasets.detection import detect
from captioner.datasets.given_splits import apply_given_splits
from captioner.datasets.joining import AnnotatedPicture, drop_caption_markers, join_rows, settle_styles
from captioner.datasets.made_splits import check_fractions, hold_out, pictures_to_divide
from captioner.datasets.names import SPLITS
from captioner.datasets.picture_folder import PictureFolder
from captioner.datasets.readers.annotations import Request
from captioner.datasets.readers.instances import label_objects
from captioner.datasets.records import Record
from captioner.datasets.source import NO_COLUMN, DataSource, SidecarReading
from captioner.errors import CaptionerError, Setting
from captioner.paths import expand_home

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    description: Description
    splits: dict[str, list[Record]]  # Those of "train", "val" and "test" that exist.
    held_out: dict[str, str]  # The split of each picture that was drawn for one, by its path from the pictures folder.

    @property
    def form(self) -> str:
        """For people to read, such as "COCO 2017, COCO JSON"."""
        return self.description.form


def load_dataset(
    source: DataSource, held_out: Mapping[str, str] | None = None, *, keep_twins: bool = True, quiet: bool = False
) -> Dataset:
    """Read a data set, and make the splits that it lacks.

    `held_out`, from an earlier `Dataset`, repeats its splits. Otherwise they are drawn, and `keep_twins` opens the
    pictures so that copies of one share a split. What is left out is logged, unless `quiet` is set.
    """
    check_fractions(source)
    description, folder = _describe(source)
    pictures = join_rows(description, folder, audit=True)
    pictures = apply_given_splits(pictures, description, folder, source.unsplit)
    divided, needs_test = pictures_to_divide(pictures)
    if held_out is not None:
        for picture in divided:
            picture.split = held_out.get(folder.name_of(picture.path), "train")
    elif divided:
        hold_out(divided, source, needs_test, keep_twins)
    drawn = {folder.name_of(p.path): p.split for p in divided if p.split and p.split != "train"}
    splits = {split: _records([p for p in pictures if p.split == split], description) for split in SPLITS}
    if source.instances:
        splits = label_objects(splits, expand_home(source.root) / expand_home(source.instances))
    if not quiet:
        _log_left_out(description)
    return Dataset(description, {split: records for split, records in splits.items() if records}, drawn)


def read_references(
    file: Path,
    images: Path | None = None,
    split: str | None = None,
    *,
    image_column: str | None = None,
    caption_column: str | None = None,
    split_column: str | None = None,
    sidecars: SidecarReading | None = None,
    prediction_column: str | None = None,
) -> list[Record]:
    """Read a captions file or a folder in any form: all of it, or one split. The pictures need not exist.

    `prediction_column` is never taken for the references, in a file that holds both.
    """
    if not file.exists():
        raise CaptionerError(f"{file} does not exist. Name a captions file, or a folder that has one.")
    is_folder = file.is_dir()
    root, annotations = (file, None) if is_folder else (file.parent, Path(file.name))
    columns = image_column, caption_column, split_column or (None if split else NO_COLUMN)
    source = DataSource("custom", root, annotations, images and images.absolute(), *columns, sidecars=sidecars)
    try:
        description, folder = _describe(source, prediction_column, has_pictures=is_folder or bool(images))
        pictures = join_rows(description, folder if is_folder or images else None, audit=is_folder)
    except CaptionerError as error:  # Here the captions file is what `references` names.
        parts = (Setting("references") if part == Setting("data.annotations") else part for part in error.args)
        raise CaptionerError(*parts) from None
    if split:
        pictures = apply_given_splits(pictures, description, folder, None, ask=False)
        given = {picture.split for picture in pictures}
        if is_folder and (split == "train" or split not in given):  # The splits that training on this folder makes.
            divided, needs_test = pictures_to_divide(pictures)
            hold_out(divided, source, needs_test, keep_twins=True)
        if not (pictures := [picture for picture in pictures if picture.split == split]):
            names = ", ".join(name for name in SPLITS if name in given)
            raise CaptionerError(
                f"{file} has no {split} split. Leave the split out{names and ', or choose from '}{names}."
            )
    _log_left_out(description)
    return _records(pictures, description)


def _describe(
    source: DataSource, taken: str | None = None, has_pictures: bool = True
) -> tuple[Description, PictureFolder]:
    folder = PictureFolder(expand_home(source.root) / expand_home(source.images or Path()))
    request = Request(
        *(source.image_column, source.caption_column, source.split_column),
        *(source.style_column, source.names_column, source.objects_column),
        taken=taken,
        is_on_disk=lambda name: has_pictures and bool(folder.named(name)),
    )
    description = detect(source, folder, request)
    for role in ("style", "names", "objects"):
        wanted = getattr(request, role)
        if wanted not in (None, NO_COLUMN) and not any(role in file.columns for file in description.captions):
            raise CaptionerError(f"No captions file has a column {wanted!r}. Check ", request.setting(role))
    settle_styles(description, is_chosen=bool(source.style_column))
    drop_caption_markers(description)
    return description, folder


def _log_left_out(description: Description) -> None:
    for line in description.left_out_lines():
        log.warning("Left out %s.", line)


def _records(pictures: Sequence[AnnotatedPicture], description: Description) -> list[Record]:
    if len({picture.split for picture in pictures}) > 1:  # All splits at once: one record for each picture.
        merged: dict[Path, AnnotatedPicture] = {}
        for picture in pictures:
            if (first := merged.setdefault(picture.path, picture)).captions != picture.captions:
                merged[picture.path] = replace(first, annotations=first.annotations + picture.annotations)
        pictures = list(merged.values())
    records = [picture.record(bool(description.styles)) for picture in pictures]
    if len({record.id for record in records}) < len(records):  # Such as a/1.jpg and b/1.jpg, from two files.
        top = os.path.commonpath([record.path.absolute() for record in records])
        records = [replace(record, id=record.path.absolute().relative_to(top).as_posix()) for record in records]
    return sorted(records, key=lambda record: (isinstance(record.id, str), record.id))
