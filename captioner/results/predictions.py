"""Reading a system's captions, and finding the references of each."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from captioner.datasets.matching import Named, NameIndex, as_number, wrongly_shared
from captioner.datasets.picture_folder import PictureFolder
from captioner.datasets.readers.annotations import Annotation, CaptionsFile, Request
from captioner.datasets.readers.files import read_captions
from captioner.datasets.readers.sidecars import read_sidecars
from captioner.datasets.readers.table import UNREAD_COLUMNS
from captioner.datasets.readers.text import LongCaptionError, check_readable, clean_captions
from captioner.datasets.records import Record
from captioner.errors import CaptionerError, Setting
from captioner.results.reading import read_results

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictions:
    captions: dict[int, str]  # By index among the references, ascending.
    unknown: list[str]  # The pictures that have no references.


def read_predictions(path: Path, column: str | None = None, image_column: str | None = None) -> CaptionsFile:
    """Read whatever `captioner caption` writes, COCO results, or any table that a data set could be."""
    if path.is_dir():
        return _read_folder(path)
    check_readable(path)
    if column or (rows := read_results(path)) is None:
        return read_captions(path, Request(image_column, column, predictions=True))
    try:
        annotations = [Annotation(str(name), clean_captions([caption]), name) for name, caption in rows]
    except LongCaptionError as error:
        raise CaptionerError(f"{path}: {error}") from None
    return CaptionsFile(path, "captioner's output", annotations, {"caption": "caption"})


def _read_folder(folder: Path) -> CaptionsFile:
    files = sorted(file for file in folder.rglob("[!.]*.[tT][xX][tT]") if file.is_file())
    if not files:
        raise CaptionerError(f"{folder} holds no .txt captions. Name the file of predictions itself.")
    # Sidecars beside their pictures describe this folder's pictures, and no namesakes in another.
    top = folder.absolute().parent if PictureFolder(folder).paths else folder.absolute()
    names = [file.absolute().relative_to(top).with_suffix("").as_posix() for file in files]
    captions = read_sidecars(files, "whole")
    annotations = [Annotation(name, texts, name) for name, texts in zip(names, captions, strict=True)]
    return CaptionsFile(folder, "sidecar text files", annotations, near=top)


def _doubt_perfect_captions(file: CaptionsFile) -> None:
    if others := file.left_out.get(UNREAD_COLUMNS):
        raise CaptionerError(
            f"Column {file.columns['caption']!r} holds the references themselves. "
            f"Say which column holds the predictions, such as {others[0]}, with ",
            Setting("prediction_column"),
        )
    log.warning("%s: every caption is one of its own references, so the scores say nothing of a model.", file.path)


class ReferenceIndex:
    """Finds a picture among the references by its id or its name. `by_file_name` disregards the names' folders."""

    def __init__(self, records: Sequence[Record], *, by_file_name: bool = False) -> None:
        self.records = records
        self._ids = {str(record.id): index for index, record in enumerate(records)}
        names = (record.path.name if by_file_name else record.name or str(record.id) for record in records)
        self._names = NameIndex([Named(name, record.path) for name, record in zip(names, records, strict=True)])

    def match(self, file: CaptionsFile) -> Predictions:
        """Pair a file's rows with references. Each picture may have one caption, which may be empty."""
        source, rows = file.path, file.annotations
        if not rows:
            raise CaptionerError(f"{source} holds no captions. Write it again.")
        numbers = {row.name: number for row in rows if (number := as_number(row.name)) is not None}
        found = self._find_numbers(source, numbers)
        found |= self._find_names([row.name for row in rows if row.name not in numbers], file.near)
        chosen: dict[int, Annotation] = {}
        for row in rows:
            if len(indices := found[row.name]) > 1:
                one, other = (self.records[index].path for index in indices[:2])
                raise CaptionerError(
                    f"{source}: {row.name} could be {one} or {other}. "
                    "Name it as the references do, or give those of one split."
                )
            earlier = chosen.setdefault(indices[0], row) if indices else None
            if earlier and (len(row.captions) > 1 or earlier.captions != row.captions):
                alias = f" (also named {earlier.name})" if earlier.name != row.name else ""
                raise CaptionerError(f"{source} has several captions for image {row.name}{alias}. Keep only one.")
        unknown = [row.name for row in rows if not found[row.name]]
        # Some numbers of another data set, or row numbers, would match by chance.
        if not chosen or (numbers and len(unknown) > len(chosen)):
            advice = (". If only the folders differ, add ", Setting("by_file_name", True)) if not numbers else ()
            raise CaptionerError(
                f"{source}: {len(unknown):,} of {len(rows):,} images, such as {unknown[0]}, are not in the "
                f"references, whose ids look like {self.records[0].id}. Give the references of these images",
                *advice,
            )
        captions = {index: "".join(chosen[index].captions) for index in sorted(chosen)}
        if all(caption in self.records[index].captions for index, caption in captions.items()):
            _doubt_perfect_captions(file)
        return Predictions(captions, unknown)

    def _find_numbers(self, source: Path, numbers: dict[str, int]) -> dict[str, list[int]]:
        """A file's numbers are all ids, or else all names of files such as 42.jpg: whichever fits more of them."""
        found = {name: self._ids.get(name, self._ids.get(str(number))) for name, number in numbers.items()}
        as_ids = {name: [] if index is None else [index] for name, index in found.items()}
        as_files = {name: self._names.numbered(number) for name, number in numbers.items()}
        lead = sum(map(bool, as_ids.values())) - sum(map(bool, as_files.values()))
        if lead == 0:
            for name, files in as_files.items():
                if files and as_ids[name] and as_ids[name][0] not in files:
                    raise CaptionerError(
                        f"{source}: {name} could be the id of {self.records[as_ids[name][0]].path.name} or the file "
                        f"{self.records[files[0]].path.name}. Name the pictures by their file names."
                    )
        return as_ids if lead >= 0 else as_files

    def _find_names(self, names: Sequence[str], near: Path) -> dict[str, list[int]]:
        found = {
            name: [self._ids[name]] if name in self._ids else self._names.candidates(Named(name, near / name))
            for name in names
        }
        matches = ((name, self.records[indices[0]].path) for name, indices in found.items() if len(indices) == 1)
        return found | {name: [] for name in wrongly_shared(matches)}
