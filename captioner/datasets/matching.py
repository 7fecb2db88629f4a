"""Which picture a name means. Captions files, split lists and predictions are all matched here."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from captioner.datasets.names import fold
from captioner.errors import CaptionerError
from captioner.pictures.names import coco_id

Parts = tuple[str, ...]

_ABSOLUTE = re.compile(r"[/\\]|\w+:[/\\]")  # On any system, or a URL.
_COUNTER = re.compile(r"[a-z_ -]*\d{1,6}(?:\.\w+)?")  # Such as 1.jpg or IMG_0042.jpg, which many folders have.


class Named(NamedTuple):
    """A name as it was written, and the whole path that it stands for. Only what was written has to agree."""

    name: str
    path: Path


class NameIndex:
    """A name means a picture if it is the end of the picture's name, or the other way round.

    So `a.jpg` and `photos/dogs/a.jpg` both mean `dogs/a.jpg`, and `cats/a.jpg` does not. Letter case, the kind of slash
    and a missing extension make no difference. Folders may disagree in two cases: a COCO picture has one number
    wherever it lies, and an absolute path that does not exist here comes from another computer.
    """

    def __init__(self, pictures: Sequence[Named]) -> None:
        self.pictures = pictures

    def candidates(self, asked: Named, allowed: Callable[[Path], bool] = lambda _: True) -> list[int]:
        """The pictures that a name could mean. Of namesakes, those whose whole paths end most like its own."""
        if not (parts := _parts(asked.name)):
            return []
        found = self._coco.get(coco_id(parts[-1])) or self._by_ending.get(parts) or self._ending_in(parts, asked.name)
        found = [index for index in found if allowed(self.pictures[index].path)]
        if len(found) < 2:
            return found
        shared = [_shared_folders(asked.path, self.pictures[index].path) for index in found]
        longest = max(shared)
        return [index for index, length in zip(found, shared, strict=True) if length == longest]

    def _ending_in(self, parts: Parts, name: str) -> list[int]:
        """The pictures whose own names are shorter than this one."""
        *folders, last = parts
        from_elsewhere = _ABSOLUTE.match(name) and not _COUNTER.fullmatch(last) and not os.path.lexists(name)
        index = self._by_ending if from_elsewhere else self._by_whole_name
        for start in range(len(parts)):
            for file_name in (last, _without_extension(last) + "?"):
                found = index.get((*folders[start:], file_name), [])
                if found and folders and folders[-1] in self._folders:  # A missing cats/1.jpg is no other 1.jpg.
                    found = [i for i in found if fold(self.pictures[i].path.parent.name) == folders[-1]]
                if found:
                    return found
        return []

    def _index(self, endings: bool) -> dict[Parts, list[int]]:
        """Under a file's name and under its stem. A picture with no extension is also under its name and a `?`."""
        index = defaultdict(list)
        for number, picture in enumerate(self.pictures):
            *folders, last = _parts(picture.name) or ("",)
            for start in range(len(folders) + 1 if endings else 1):
                for file_name in {last, _without_extension(last), last + "?"}:
                    index[*folders[start:], file_name].append(number)
        return index

    @cached_property
    def _by_ending(self) -> dict[Parts, list[int]]:
        return self._index(endings=True)

    @cached_property
    def _by_whole_name(self) -> dict[Parts, list[int]]:
        return self._index(endings=False)

    @cached_property
    def _folders(self) -> set[str]:
        return set(map(fold, {picture.path.parent.name for picture in self.pictures}))

    @cached_property
    def _coco(self) -> dict[int | None, list[int]]:
        index: dict[int | None, list[int]] = defaultdict(list)
        for number, picture in enumerate(self.pictures):
            if (key := coco_id(picture.path.name)) is not None:
                index[key].append(number)
        return index

    def numbered(self, number: int) -> list[int]:
        """The pictures whose file names are this number, such as 42.jpg, or hold it as their COCO id."""
        return self._numbers.get(number, [])

    @cached_property
    def _numbers(self) -> dict[int | None, list[int]]:
        index: dict[int | None, list[int]] = defaultdict(list)
        for number, picture in enumerate(self.pictures):
            stem = picture.path.stem
            index[as_number(stem) if stem.isdecimal() else coco_id(stem)].append(number)
        return index


def as_number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) <= 30 else None


def disagrees_on_folder(name: str, path: Path) -> bool:
    """Whether a relative name has a folder, and the picture lies in one of another name."""
    has_folder = len(_parts(name)) > 1 and not _ABSOLUTE.match(name)
    return has_folder and not _shared_folders(name, path) and coco_id(path.name) is None


def wrongly_shared(matches: Iterable[tuple[str, Path]]) -> set[str]:
    """Of names with the picture that each fits, those that lose it to another name.

    `cats/1.jpg` and `dogs/1.jpg` are two pictures, so they cannot both mean one `1.jpg`. It goes to the name whose
    folders are all in the picture's path.
    """
    names_of: dict[Path, set[str]] = defaultdict(set)
    for name, path in matches:
        names_of[path].add(name)
    losers: set[str] = set()
    for path, names in names_of.items():
        if len(names) > 1 and coco_id(path.name) is None:
            strange = {name: _parts(name)[: -1 - _shared_folders(name, path)] for name in sorted(names)}
            if all(strange.values()) and len(set(strange.values())) > 1:
                one, *_, other = strange
                raise CaptionerError(f"{one} and {other} could both be {path}. Put each picture in its own folder.")
            if not all(strange.values()):
                losers.update(name for name in names if strange[name])
    return losers


def _parts(name: str) -> Parts:
    return tuple(part for part in fold(name).split("/") if part not in ("", ".", ".."))


def _without_extension(file_name: str) -> str:
    return file_name.rpartition(".")[0] or file_name


def _shared_folders(one: Path | str, other: Path) -> int:
    """How many folders two paths have in common, counted back from the file."""
    pairs = list(zip(reversed(_parts(str(one))[:-1]), reversed(_parts(str(other))[:-1]), strict=False))
    return next((count for count, (mine, theirs) in enumerate(pairs) if mine != theirs), len(pairs))
