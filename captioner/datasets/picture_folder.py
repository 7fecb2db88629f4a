"""The pictures of a data set, as they lie on disk."""

import os
from collections.abc import Iterable, Set
from functools import cached_property
from pathlib import Path, PureWindowsPath

from captioner.datasets.matching import Named, NameIndex, as_number, disagrees_on_folder, wrongly_shared
from captioner.datasets.names import splits_of_folders
from captioner.errors import CaptionerError, Setting
from captioner.pictures.finding import find_images
from captioner.pictures.names import coco_id


class PictureFolder:
    """A folder, which is listed only when that is needed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def paths(self) -> list[Path]:
        return list(find_images([self.root]))

    def name_of(self, path: Path) -> str:
        """A picture's path from the root, or in full if it lies elsewhere."""
        inside = path.parts[: len(self.root.parts)] == self.root.parts  # Much quicker than Path.relative_to.
        return "/".join(path.parts[len(self.root.parts) :]) if inside and self.root.parts else path.as_posix()

    def named(self, name: str) -> list[Path]:
        return [self.paths[index] for index in self._index.candidates(Named(name, Path(name)))]

    def locate(self, names: Iterable[str], near: Path, split: str | None, homes: Set[Path]) -> dict[str, Path]:
        """The picture that each name means in a file of `split` in the folder `near`, or else where it should be.

        `homes` are the folders of all the captions files. The pictures in another file's folder are that file's.
        """
        places = [near] if near.is_relative_to(self.root) else [self.root, near]
        located, searched = {}, []
        for name in names:
            for place in places:
                if os.path.isfile(path := place / name.replace("\\", "/")):  # noqa: PTH113 - Path's raises if overlong.
                    break
            else:
                path = self._search(name, split, near, homes) or path
                searched.append(name)
            located[name] = path
        if not searched:
            return located
        lost = wrongly_shared(located.items())
        # Where some of a file's folders exist, the others are missing: cats/1.jpg is not a 1.jpg beside dogs/1.jpg.
        if any(len(PureWindowsPath(name).parts) > 1 for name in located.keys() - searched):
            lost.update(name for name in searched if disagrees_on_folder(name, located[name]))
        return located | {name: near / name for name in lost}

    def _search(self, name: str, split: str | None, near: Path, homes: Set[Path]) -> Path | None:
        def is_in_split(path: Path) -> bool:
            """A missing training picture is not its namesake in test/. COCO's two years divide one set differently."""
            return not has_folder or self._splits[path.parent] in (split, None)

        has_folder = split and split in self._split_names and "COCO_" not in name
        indices = self._index.candidates(Named(name, Path(name)), is_in_split)
        if not indices and (number := as_number(name)) is not None:
            indices = [index for index in self._index.numbered(number) if is_in_split(self.paths[index])]
        found = [self.paths[index] for index in indices]
        if len(homes) > 1 and coco_id(name) is None:
            found = [path for path in found if all(map(near.is_relative_to, homes & set(path.parents)))]
        if len(found) > 1:
            found = [path for path in found if path.is_relative_to(near)] or found
            # Archives from Kaggle hold a second copy of a folder inside the first.
            top = min(found, key=lambda path: len(path.parts)).parent
            found = [path for path in found if top not in path.parent.parents]
        if len(found) > 1 and "COCO_" not in name:
            raise CaptionerError(
                f"{name!r} could be {found[0]} or {found[1]}. "
                "Write its folder and extension in the captions, or name the folder with ",
                Setting("data.images"),
            )
        return found[0] if found else None

    def splits_of(self, folders: Iterable[Path]) -> dict[Path, str | None]:
        """The splits that these folders are named for. Only the names below the root count."""
        inner = {folder: folder.relative_to(self.root) for folder in set(folders) if folder.is_relative_to(self.root)}
        splits = splits_of_folders(inner.values())
        return {folder: splits[name] for folder, name in inner.items()}

    @cached_property
    def _splits(self) -> dict[Path, str | None]:
        return self.splits_of(path.parent for path in self.paths)

    @cached_property
    def _split_names(self) -> set[str | None]:
        return set(self._splits.values())

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex([Named(self.name_of(path), path) for path in self.paths])
