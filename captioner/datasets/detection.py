"""From a data set's settings to its description: which files hold captions, which list splits, and which do neither."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from captioner.datasets.description import Description
from captioner.datasets.names import is_picture_name, split_among_words, split_named, splits_of_folders
from captioner.datasets.picture_folder import PictureFolder
from captioner.datasets.published import find_published, read_coco_layout
from captioner.datasets.readers.annotations import CaptionsFile, NoCaptionsError, NoSuchColumnError, Request
from captioner.datasets.readers.columns import SAMPLE_ROWS
from captioner.datasets.readers.files import BINARY_SUFFIXES, TEXT_SUFFIXES, read_captions, read_picture_list
from captioner.datasets.readers.sidecars import SIDECAR_SUFFIXES
from captioner.datasets.sidecar_pairing import gather_sidecars, pair_sidecars
from captioner.datasets.source import NO_COLUMN, DataSource
from captioner.errors import CaptionerError, Setting
from captioner.paths import expand_home
from captioner.provenance import is_own_output, is_own_sidecar


def detect(source: DataSource, pictures: PictureFolder, request: Request) -> Description:
    root = expand_home(source.root)
    place = root / expand_home(source.annotations or Path())
    if not root.is_dir():
        advice = "Run 'captioner download coco', or name" if source.name.startswith("coco") else "Name"
        hint = (", and a captions file with ", Setting("data.annotations")) if root.exists() else ()
        raise CaptionerError(
            f"{root} is not a folder. {advice} the data set's folder with ", Setting("data.root"), *hint
        )
    if not place.exists():
        raise CaptionerError(f"{place} does not exist. Name a captions file, in full or from the data set's folder.")
    if not pictures.root.is_dir():
        raise CaptionerError(f"{pictures.root} is not a folder. Name the folder that holds the pictures.")

    may_be_coco = source.name in ("coco", "shapes", "custom") and not source.annotations
    if may_be_coco and (description := read_coco_layout(root, pictures.root, source, request)):
        accounted = {str(file.path) for file in description.captions}.union(*description.left_out.values())
        others = [file for file in _list_files(root, description) if str(file) not in accounted]
        description.leave_out(f"other files beside those of {description.title}", others)
    elif place.is_dir():
        description = _detect_in_folder(place, source, pictures, request)
    else:
        description = Description(captions=[captions := read_captions(place, request)])
        captions.split, captions.near = split_among_words(place.stem), place.parent
        if request.split != NO_COLUMN and not _has_splits(captions):
            folders = {place.parent, root, place.parent / "splits", root / "splits"}
            _find_lists(sorted(file for folder in folders for file in folder.glob("[!.]*.*")), description, request)
    for file in description.captions:
        if source.images and not file.near.is_relative_to(pictures.root):
            file.near = pictures.root
        for reason, items in file.left_out.items():
            description.leave_out(reason, items)
    return description


def _detect_in_folder(folder: Path, source: DataSource, pictures: PictureFolder, request: Request) -> Description:
    description = Description()
    files = _list_files(folder, description)
    if published := find_published(folder, files, source.name):
        description.title, file = published
        description.captions.append(captions := read_captions(file, request))
        captions.near = file.parent
        others = [other for other in files if other != file]
        others = others if _has_splits(captions) else _find_lists(others, description, request)
        description.leave_out(f"other files beside those of {description.title}", others)
        return description

    own = {file for file in files if _is_own_table(file) or (not source.annotations and is_own_sidecar(file))}
    description.leave_out("files of captions that captioner wrote", sorted(own))
    files = [file for file in files if file not in own]
    sidecars = {file: path for file, path in pair_sidecars(files, pictures).items() if _is_sidecar(file)}
    stems = {file.with_suffix("") for file in sidecars}
    metadata = {file for file in files if file.with_suffix("") in stems and file.suffix.lower() == ".json"}
    metadata = {file for file in metadata if _pictures_named_in(file) < 3}
    description.leave_out("files of metadata beside a sidecar", sorted(metadata))
    others = [file for file in files if file not in sidecars and file not in metadata]
    refusals: dict[Path, NoCaptionsError] = {}
    if sidecars and source.annotations:
        description.leave_out(
            "files beside the sidecars that were asked for", _find_lists(others, description, request)
        )
    else:
        refusals = _read_tables(others, folder, description, request)
    all_text = all(file.suffix.lower() in SIDECAR_SUFFIXES for file in refusals)
    if len(refusals) > 1 and all_text and not (description.captions or pictures.paths):
        sidecars, refusals = {file: file.with_suffix("") for file in refusals}, {}  # References need no pictures.
    if sidecars:
        description.captions.append(gather_sidecars(sidecars, pictures, source.sidecars, description))
    if not description.captions and own:
        raise CaptionerError(
            f"{folder} holds only captions that captioner wrote, such as {min(own)}. Correct them first, or to train "
            "on them as they are, use ",
            Setting("data.annotations", "." if is_own_sidecar(min(own)) else min(own).relative_to(folder)),
        )
    if not description.captions:
        raise _likeliest(refusals) or CaptionerError(
            f"{folder} holds no captions. Put x.txt beside each x.jpg, or add a CSV file with the header image,caption."
        )

    def is_evident(file: CaptionsFile) -> bool:
        return file.has_header or any(request.is_on_disk(row.name) for row in file.annotations[:SAMPLE_ROWS])

    if evident := list(filter(is_evident, description.captions)):
        doubtful = [file.path for file in description.captions if not is_evident(file)]
        description.leave_out("files that have no header and name none of these pictures", doubtful)
        description.captions = evident
    for file in _find_lists(list(refusals), description, request, tried=True):
        if file.suffix.lower() in BINARY_SUFFIXES:
            description.leave_out("files in a form that is not read, which can be saved as CSV", [file])
        else:
            description.leave_out("files that hold no captions or match no picture", [file])
    return description


def _read_tables(
    files: Sequence[Path], folder: Path, description: Description, request: Request
) -> dict[Path, NoCaptionsError]:
    """Add the files that hold captions to the description, and return why each other one does not."""
    refusals = {}
    splits = splits_of_folders({file.parent.relative_to(folder) for file in files})
    for file in files:
        try:
            description.captions.append(captions := read_captions(file, request))
        except NoCaptionsError as error:
            refusals[file] = error
        else:
            captions.near = file.parent
            captions.split = split_among_words(file.stem) or splits[file.parent.relative_to(folder)]
    return refusals


def _likeliest(refusals: dict[Path, NoCaptionsError]) -> NoCaptionsError | None:
    """The refusal of the file that was most likely meant to hold the captions."""
    files = sorted(refusals, key=lambda f: (isinstance(refusals[f], NoSuchColumnError), f.suffix.lower() == ".txt"))
    return refusals[files[0]] if files else None


def _find_lists(
    files: Sequence[Path], description: Description, request: Request, *, tried: bool = False
) -> list[Path]:
    """Add the lists of splits among the files to the description, and return the other files.

    `tried` says that none of the files holds captions. Otherwise only those whose names speak of splits are opened.
    """
    prefixes = {re.split(r"[\W_]", file.path.name.lower())[0] for file in description.captions}
    homes = {file.near for file in description.captions}
    for file in files:
        # A list may be named for the captions with no separator, as photostest.txt is beside photos.caption.txt.
        endings = (file.stem.lower().removeprefix(prefix) for prefix in prefixes)
        split = split_among_words(file.stem) or next(filter(None, map(split_named, endings)), None)
        if tried and not split and file.parent not in homes:  # As in test/files.txt.
            split = split_named(file.parent.name)
        is_named = (split or "split" in file.stem.lower()) and file.suffix.lower() in TEXT_SUFFIXES
        if tried or (is_named and not _holds_captions(file, request)):
            with suppress(NoCaptionsError):
                listed = read_picture_list(file, request)
                listed.split = split
                if split or any(row.split for row in listed.annotations):
                    description.lists.append(listed)
    lists = {file.path for file in description.lists}
    return [file for file in files if file not in lists]


def _has_splits(file: CaptionsFile) -> bool:
    return bool(file.split) or all(row.split for row in file.annotations)


def _holds_captions(file: Path, request: Request) -> bool:
    try:
        read_captions(file, request)
    except CaptionerError as error:
        return not isinstance(error, NoCaptionsError)
    return True


def _is_own_table(file: Path) -> bool:
    """`evaluate`'s default names also tell its results, which release 0.2.0 recorded nowhere."""
    is_results = file.match("results_*.json") and _start_of(file).startswith('[\n{\n"image_id": ')
    return is_results or is_own_output(file)


def _is_sidecar(file: Path) -> bool:
    """A file that shares a picture's name may still be a table, a list such as train.txt, or YOLO's boxes."""
    start = _start_of(file)
    first_cells = {re.split("[\t,;| ]", line)[0] for line in start.splitlines()}
    return sum(map(is_picture_name, first_cells)) < 2 and not re.match(r"\d+( [01]\.\d+){4}", start)


def _pictures_named_in(json_file: Path) -> int:
    return sum(map(is_picture_name, set(_start_of(json_file).split('"'))))


def _start_of(file: Path) -> str:
    with file.open("rb") as stream:
        return stream.read(4096).decode(errors="replace")


def _list_files(folder: Path, description: Description) -> list[Path]:
    """The files that could hold captions or splits, shallowest first. The rest are accounted for, pictures aside."""
    files: list[Path] = []
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        is_run = seen and "model.safetensors" in names  # It holds a model's own captions.
        if is_run:
            description.leave_out("folders of training runs", [parent])
        if real in seen or is_run:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        for file in (Path(parent, name) for name in sorted(names) if name[0] not in ".~" and not is_picture_name(name)):
            if file.suffix.lower() in TEXT_SUFFIXES | BINARY_SUFFIXES and file.is_file():
                files.append(file)
            else:
                description.leave_out("files of other kinds", [file])
    return sorted(files, key=lambda file: (len(file.parts), file))
