"""Finding the captions in a folder: the published data sets' files, any other table, or sidecars."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from captioner.datasets.names import fold, split_of_file
from captioner.datasets.readers.columns import Columns
from captioner.datasets.readers.entries import Annotations, Entry, NoCaptionsError
from captioner.datasets.readers.files import BINARY_SUFFIXES, TEXT_SUFFIXES, read_file
from captioner.datasets.readers.pictures import Pictures
from captioner.datasets.readers.text import clean_captions, read_text
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError
from captioner.paths import expand_home

log = logging.getLogger(__name__)

# A preset's title, and the names of its captions file in order of preference.
PUBLISHED = {
    "coco_karpathy": ("COCO", ("dataset_coco.json",)),
    "flickr8k": ("Flickr8k", ("Flickr8k.token.txt", "dataset_flickr8k.json", "captions.txt")),
    "flickr30k": ("Flickr30k", ("dataset_flickr30k.json", "results_20130124.token", "results.csv", "captions.txt")),
}
_COMMON_NAMES = ("captions.txt", "results.csv")  # These say nothing about a folder of unknown origin.
_SIDECAR_SUFFIXES = (".txt", ".caption")
_NOT_CAPTIONS = re.compile(r"readme|licen[cs]e|(instances|person_keypoints|stuff|panoptic|image_info)_|~\$", re.I)


class Part(NamedTuple):
    """A captions file, or the sidecars of a folder."""

    file: Path
    annotations: Annotations
    near: Path  # Where its pictures are looked for first.
    split: str | None


def read_source(source: DataSource) -> tuple[str, list[Part], Pictures]:
    """Return the form's name, the captions as read, and the pictures to look among."""
    root = expand_home(source.root)
    place = root / expand_home(source.annotations or Path())
    pictures = Pictures(root / expand_home(source.images or Path()))
    advice = "Run 'captioner download coco', or set" if source.name.startswith("coco") else "Set"
    if not root.is_dir():
        hint = " A captions file goes in data.annotations." if root.exists() else ""
        raise CaptionerError(f"{root} is not a folder. {advice} data.root to the data set's folder.{hint}")
    if not place.exists():
        raise CaptionerError(f"{place} does not exist. Name a captions file, in full or from the data set's folder.")
    if not pictures.root.is_dir():
        raise CaptionerError(f"{pictures.root} is not a folder. Name the folder that holds the pictures.")

    columns = Columns(
        source.image_column,
        source.caption_column,
        source.split_column,
        source.style_column,
        source.names_column,
        source.objects_column,
    )
    may_be_coco = source.name in ("coco", "shapes", "custom") and not source.annotations
    if may_be_coco and (coco := _read_coco_folder(root, pictures.root, source.year, columns)):
        return ("generated shapes" if source.name == "shapes" else coco[0]), coco[1], pictures
    if may_be_coco and source.name != "custom":
        year = source.year or 2017
        raise CaptionerError(
            f"{root} has no annotations/captions_val{year}.json with pictures in val{year}/. "
            f"{advice} data.root to COCO's folder. For other layouts use data=custom."
        )
    if place.is_dir():
        title, parts = _read_folder(place, source, pictures, columns)
    else:
        title, parts = "", [Part(place, read_file(place, columns), place.parent, split_of_file(Path(place.name)))]
    if source.images:
        parts = [p if p.near.is_relative_to(pictures.root) else p._replace(near=pictures.root) for p in parts]
    forms = " and ".join(dict.fromkeys(part.annotations.form for part in parts))
    return f"{title}, {forms}" if title else forms, parts, pictures


def _read_coco_folder(root: Path, base: Path, edition: int | None, columns: Columns) -> tuple[str, list[Part]] | None:
    """COCO as it unpacks, or None. A split whose pictures were not downloaded is left out."""
    for year in [edition] if edition else [2017, 2014]:
        layout = {"train": f"train{year}", "val": f"val{year}"}
        files = {split: root / "annotations" / f"captions_{name}.json" for split, name in layout.items()}
        folders = {
            split: folder for split in layout for folder in (base / "images" / layout[split], base / layout[split])
            if files[split].is_file() and folder.is_dir()
        }  # fmt: skip
        if not folders:
            continue
        parts = [Part(files[split], read_file(files[split], columns), near, split) for split, near in folders.items()]
        for split in layout.keys() - folders.keys():
            if files[split].is_file():
                log.info("There is no %s, so %s is left out.", base / layout[split], files[split].name)
        if (test := root / "annotations" / "captions_test.json").is_file():
            try:
                parts.append(Part(test, read_file(test, columns), parts[-1].near, "test"))
            except NoCaptionsError:
                log.info("%s has no captions, so it is left out.", test)
        return f"COCO {year}", parts
    return None


def _read_folder(folder: Path, source: DataSource, pictures: Pictures, columns: Columns) -> tuple[str, list[Part]]:
    """Return the data set's title, if it is a published one, and its parts."""
    files = sorted(_text_files(folder), key=lambda file: (len(file.parts), file))
    by_name = {file.name.lower(): file for file in reversed(files)}
    for preset, (title, names) in PUBLISHED.items():
        for name in names:
            wanted = source.name == preset or (source.name == "custom" and name not in _COMMON_NAMES)
            if wanted and (file := by_name.get(name.lower())):
                return title, [Part(file, read_file(file, columns), file.parent, None)]
        if source.name == preset:
            raise CaptionerError(
                f"{folder} has no {' or '.join(names)}. Set data.root to the folder of {title}, "
                "or name the captions file with data.annotations."
            )

    sidecars = _match_sidecars(files, pictures)
    stems = {file.with_suffix("") for file in sidecars}  # Beside x.txt, x.json holds the picture's metadata.
    others = [file for file in files if file.with_suffix("") not in stems and not _NOT_CAPTIONS.match(file.name)]
    parts, ignored = [], {}
    for file in [] if sidecars and source.annotations else others:
        split = split_of_file(file.relative_to(folder))
        try:
            parts.append(Part(file, read_file(file, columns), file.parent, split))
        except NoCaptionsError as error:
            ignored[file] = error
    if not (parts or pictures.paths) and len(others) > 1 and all(f.suffix.lower() in _SIDECAR_SUFFIXES for f in others):
        sidecars, ignored = {file: file.with_suffix("") for file in others}, {}  # References need no pictures.
    if sidecars:
        parts.append(Part(folder, _read_sidecars(sidecars, pictures, count_bare=not parts), pictures.root, None))
    if not parts:
        raise next(iter(ignored.values()), None) or CaptionerError(
            f"{folder} holds no captions. Put x.txt beside each x.jpg, or add a CSV file with the header image,caption."
        )
    for file, reason in ignored.items():
        if split_of_file(Path(file.name)) and file.suffix.lower() not in _SIDECAR_SUFFIXES:
            log.warning("Left out: %s", reason)
    if unused := [file for file in ignored if not split_of_file(Path(file.name))]:
        log.info("Files that hold no captions or match no picture: %d, such as %s.", len(unused), unused[0])
    return "", parts


def read_split_lists(parts: list[Part]) -> dict[str, set[str]]:
    """The splits of each name in files like `train.txt` or `Flickr_8k.devImages.txt`, kept beside the captions."""
    lists: dict[str, set[str]] = {}
    for folder in {part.file if part.file.is_dir() else part.file.parent for part in parts}:
        for file in [*folder.glob("*.[tT][xX][tT]"), *folder.glob("splits/*.txt")]:
            if (split := split_of_file(Path(file.name))) and file.name[0] != ".":
                for name in clean_captions(read_text(file).split("\n")):
                    lists.setdefault(fold(name), set()).add(split)
    return lists


def _text_files(folder: Path) -> Iterator[Path]:
    suffixes = (*TEXT_SUFFIXES, *BINARY_SUFFIXES, *_SIDECAR_SUFFIXES)
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        # A run's folder holds a model's own captions, which must never become training data.
        if real in seen or (seen and any(name.endswith(".safetensors") for name in names)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        yield from (Path(parent, name) for name in names if name[0] != "." and name.lower().endswith(suffixes))


def _match_sidecars(files: list[Path], pictures: Pictures) -> dict[Path, Path]:
    """Pair x.txt, x.caption or x.jpg.txt with the picture beside it, or in a folder of its own."""
    texts = [file for file in files if file.suffix.lower() in _SIDECAR_SUFFIXES]
    if not texts:
        return {}
    beside: dict[tuple[Path, str], list[Path]] = {}
    for path in pictures.paths:
        for name in (path.name, path.stem):
            beside.setdefault((path.parent, fold(name)), []).append(path)
    picture_folders = {folder for folder, _ in beside}
    matches = {}
    for file in texts:
        found = beside.get((file.parent, fold(file.stem)), [])
        if file.parent not in picture_folders and not split_of_file(Path(file.name)):
            found = pictures.named(file.stem)
            found = [path for path in found if path.parent.name == file.parent.name] or found
            found = [path for path in found if path.parent.parent == file.parent.parent] or found
        if len(found) > 1:
            raise CaptionerError(f"{file} could belong to {found[0]} or {found[1]}. Rename it {found[0].name}.txt.")
        if found:
            matches[file] = found[0]
    return matches


def _read_sidecars(sidecars: dict[Path, Path], pictures: Pictures, count_bare: bool) -> Annotations:
    captions: dict[Path, tuple[str, ...]] = dict.fromkeys(pictures.paths if count_bare else (), ())
    # Where a picture has both, x.txt usually holds tags and x.caption the sentence. x.jpg.txt is surer than x.txt.
    for file in sorted(sidecars, key=lambda file: (file.suffix.lower() == ".caption", len(file.name))):
        picture = sidecars[file]
        captions[picture] = clean_captions(read_text(file).split("\n")) or captions.get(picture, ())
    names = (Path(os.path.relpath(path, pictures.root)).as_posix() for path in captions)
    entries = [Entry(name, texts, name) for name, texts in zip(names, captions.values(), strict=True)]
    return Annotations("sidecar text files", entries)
