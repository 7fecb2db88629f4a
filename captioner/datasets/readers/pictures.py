"""From a name in a captions file to the picture on disk."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from captioner.datasets.names import fold, split_of_folder
from captioner.errors import CaptionerError
from captioner.pictures.finding import find_images
from captioner.pictures.names import coco_id


class Pictures:
    """The pictures under a folder, which is listed only if some name is not where it should be."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._splits: dict[Path, str | None] = {}

    @cached_property
    def paths(self) -> list[Path]:
        return list(find_images([self.root]))

    def find(self, name: str, near: Path, split: str | None) -> Path:
        """The picture that a file of `split` means by `name`; or, if it is missing, where it should be."""
        name = name.replace("\\", "/")
        expected = near / name
        if os.path.isfile(expected):  # noqa: PTH113 - Path.is_file raises on an overlong name.
            return expected
        *folders, base = fold(name).split("/")
        number = int(base) if base.isdecimal() and len(base) < 13 else coco_id(base)
        if base.startswith("coco_") and number in self._index:  # The same picture in any folder of either year.
            return self._index[number][0]
        if folders and folders[-1] in self._folder_names:  # A missing cats/1.jpg is not dogs/1.jpg.
            found = self._index.get(f"{folders[-1]}/{base}", [])
        else:
            found = self._index.get(base) or self._index.get(number, [])
        if split and split in self._folder_splits:  # Nor is a missing training picture its namesake in test/.
            found = [path for path in found if self.split_of(path.parent) in (split, None)]
        if len(found) > 1:
            found = [path for path in found if fold(str(path)).endswith(f"/{fold(name)}")] or found
            found = [path for path in found if path.is_relative_to(near)] or found
            # Archives from Kaggle hold a second copy of a folder inside the first.
            found = [path for path in found if not any(other.parent in path.parent.parents for other in found[:2])]
        if len(found) > 1:
            raise CaptionerError(
                f"{name!r} could be {found[0]} or {found[1]}. "
                "Write its folder and extension in the captions, or name the folder with data.images."
            )
        return found[0] if found else expected

    def named(self, name: str) -> list[Path]:
        """The pictures with this name, with or without its extension."""
        return self._index.get(fold(name), [])

    def split_of(self, folder: Path) -> str | None:
        if folder not in self._splits:
            inside = folder.is_relative_to(self.root)
            self._splits[folder] = split_of_folder(folder.relative_to(self.root)) if inside else None
        return self._splits[folder]

    @cached_property
    def _folder_names(self) -> set[str]:
        return {fold(path.parts[-2]) for path in self.paths if path.parts[1:]}

    @cached_property
    def _folder_splits(self) -> set[str | None]:
        return {self.split_of(path.parent) for path in self.paths}

    @cached_property
    def _index(self) -> dict[str | int | None, list[Path]]:
        """By name and by stem, each with and without its folder, and by COCO id."""
        index: dict[str | int | None, list[Path]] = defaultdict(list)
        for path in self.paths:
            name, in_folder = fold(path.name), fold("/".join(path.parts[-2:]))
            for key in {name, name.rpartition(".")[0], in_folder, in_folder.rpartition(".")[0], coco_id(name)} - {None}:
                index[key].append(path)
        return index
