"""Reading a system's captions, and finding the references of each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from captioner.datasets.names import fold
from captioner.datasets.readers.columns import Columns, is_picture_name
from captioner.datasets.readers.entries import Entry
from captioner.datasets.readers.files import read_file
from captioner.datasets.readers.text import clean_captions, read_text
from captioner.datasets.records import Record
from captioner.errors import CaptionerError
from captioner.pictures.names import coco_id
from captioner.text.cells import unescape, unguard

_NUMBER = re.compile(r"\d{1,30}")


@dataclass(frozen=True)
class Predictions:
    captions: dict[int, str]  # By index among the references, ascending.
    unknown: list[str]  # The pictures that have no references.


def read_predictions(path: Path) -> list[Entry]:
    """Read COCO results, or any file or folder of sidecars that `captioner caption` writes."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*.[tT][xX][tT]") if not file.name.startswith("."))
        if not files:
            raise CaptionerError(f"{path} holds no .txt captions. Name the file of predictions itself.")
        names = [str(file.absolute().with_suffix("")) for file in files]
        texts = [clean_captions(read_text(file).split("\n")) for file in files]
        return [Entry(name, captions, name) for name, captions in zip(names, texts, strict=True)]

    # Our own text form has no header or quoting, and its rows may end in any number of runners-up.
    rows = [line.split("\t", 2) for line in read_text(path).split("\n") if line.strip()]
    if rows and all(len(row) > 1 and is_picture_name(row[0]) for row in rows):
        return [_unescaped(row[0].strip(), row[1:2]) for row in rows]
    try:
        form, entries = read_file(path, Columns())
    except CaptionerError as error:  # The readers advise options that are for data sets alone.
        advice = 'Name the columns or keys "image" and "caption".'
        raise CaptionerError(re.sub(r"(?<=\. )[A-Z][^.]*data\.\w+_column.*", advice, str(error))) from None
    if "JSON" in form:
        return entries
    return [_unescaped(unguard(entry.name), map(unguard, entry.captions[:1])) for entry in entries]


def _unescaped(name: str, captions: Iterable[str]) -> Entry:
    return Entry(unescape(name), clean_captions(map(unescape, captions)), name)


class ReferenceIndex:
    """Finds a picture among the references by its id, path, file name or COCO number."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self._ids = {str(record.id): index for index, record in enumerate(records)}

    def match(self, source: Path, entries: Sequence[Entry]) -> Predictions:
        """Pair a file's entries with references. Each picture may have one caption, which may be empty."""
        numbers = {entry.name: int(entry.name) for entry in entries if _NUMBER.fullmatch(entry.name)}
        numbered = self._find_numbers(source, numbers)
        chosen: dict[int, Entry] = {}
        unknown = []
        for entry in entries:
            found = numbered[entry.name] if entry.name in numbers else self._find_name(entry.name)
            if not found:
                unknown.append(entry.name)
                continue
            if len(found) > 1:
                one, other = (self.records[index].path for index in found[:2])
                raise CaptionerError(
                    f"{source}: {entry.name} could be {one} or {other}. "
                    "Name it as the references do, or give those of one split."
                )
            earlier = chosen.setdefault(found[0], entry)
            if len(entry.captions) > 1 or earlier.captions != entry.captions:
                alias = f" (also named {earlier.name})" if earlier.name != entry.name else ""
                raise CaptionerError(f"{source} has several captions for image {entry.name}{alias}. Keep only one.")
        if not entries:
            raise CaptionerError(f"{source} holds no captions. Write it again.")
        # Some numbers of another data set, or row numbers, would match by chance.
        if not chosen or (numbers and len(unknown) > len(chosen)):
            raise CaptionerError(
                f"{source}: {len(unknown):,} of {len(entries):,} images, such as {unknown[0]}, are not in the "
                f"references, whose ids look like {self.records[0].id}. Give the references of these images."
            )
        return Predictions({index: "".join(chosen[index].captions) for index in sorted(chosen)}, unknown)

    def _find_numbers(self, source: Path, numbers: dict[str, int]) -> dict[str, list[int]]:
        """A file's numbers are all ids, or else all names of files such as 42.jpg: whichever fits more of them."""
        found = {name: self._ids.get(name, self._ids.get(str(number))) for name, number in numbers.items()}
        as_ids = {name: [] if index is None else [index] for name, index in found.items()}
        as_files = {name: self._numbers.get(number, []) for name, number in numbers.items()}
        lead = sum(map(bool, as_ids.values())) - sum(map(bool, as_files.values()))
        if lead == 0:
            for name, files in as_files.items():
                if files and as_ids[name] and as_ids[name][0] not in files:
                    raise CaptionerError(
                        f"{source}: {name} could be the id of {self.records[as_ids[name][0]].path.name} or the file "
                        f"{self.records[files[0]].path.name}. Name the pictures by their file names."
                    )
        return as_ids if lead >= 0 else as_files

    def _find_name(self, name: str) -> list[int]:
        if name in self._ids:
            return [self._ids[name]]
        parts = fold(name).split("/")
        if (number := coco_id(parts[-1])) in self._numbers and len(self._numbers[number]) == 1:
            return self._numbers[number]
        for start in range(len(parts)):  # The longest ending that some reference's path has too.
            ending = "/".join(parts[start:])
            for key in (ending, f"{ending}.", ending.rpartition(".")[0]):  # Either side may lack the extension.
                if key in self._endings:
                    return self._endings[key]
            if start == len(parts) - 2 and parts[start] in self._folders:
                break  # The references know this folder, so a missing cats/1.jpg is not dogs/1.jpg.
        return []

    @cached_property
    def _numbers(self) -> dict[int | None, list[int]]:
        numbers: dict[int | None, list[int]] = defaultdict(list)
        for index, record in enumerate(self.records):
            stem = record.path.stem
            if (number := int(stem) if _NUMBER.fullmatch(stem) else coco_id(stem)) is not None:
                numbers[number].append(index)
        return numbers

    @cached_property
    def _endings(self) -> dict[str, list[int]]:
        """For a/b.jpg: `a/b.jpg`, `b.jpg`, `a/b.` and `b.`."""
        endings = defaultdict(list)
        for index, record in enumerate(self.records):
            parts = fold(str(record.path)).split("/")
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                endings[ending].append(index)
                if record.path.suffix:
                    endings[ending[: ending.rindex(".") + 1]].append(index)
        return endings

    @cached_property
    def _folders(self) -> set[str]:
        return {fold(record.path.parent.name) for record in self.records}
