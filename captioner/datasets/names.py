"""What the names of pictures and splits mean."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath

from captioner.pictures.finding import IMAGE_SUFFIXES

SPLITS = ("train", "val", "test")
EVAL = "eval"  # It means val, except in a data set that has a val split too, where it means test.

# Token files number a picture's captions, and may name their language: `dog.jpg#0`, `dog.jpg#zh#0`.
CAPTION_NUMBER = r"(?:#[A-Za-z-]{2,8})?#\d+"
# The end of a picture's name in running text.
NAME_END = rf"(?i:\.(?:{'|'.join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))})(?:{CAPTION_NUMBER})?|#\d+(?=\t))"
_PICTURE = re.compile(rf"{NAME_END}\s*$|^\S+#\d+$")

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
    **dict.fromkeys(("eval", "evaluation"), EVAL),
}
_CONTENTS = "(?:image|img|photo|caption|label|annotation|file|name|id|list|set|data|split)s?"
_SPLIT_LABEL = re.compile(rf"(?:{_CONTENTS})?({'|'.join(_SPLIT_WORDS)})[-_. ]?(?:\d+|[ab]|{_CONTENTS})?")
_MOST_SPLIT_FOLDERS = 5  # More folders than this side by side are classes or albums.


def is_picture_name(cell: object) -> bool:
    return isinstance(cell, str) and _PICTURE.search(cell) is not None


def fold(name: str) -> str:
    """One spelling of a file's name, whichever system wrote it."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def split_named(label: str) -> str | None:
    """The split that a whole cell or folder name stands for, as `Validation`, `testlist` and `train2017` do."""
    match = _SPLIT_LABEL.fullmatch(label.strip().lower())
    return _SPLIT_WORDS[match[1]] if match else None


def split_among_words(name: str) -> str | None:
    """The one split that some word of a name stands for, as in `captions_val2017` and `Flickr_8k.devImages`."""
    splits = set(filter(None, map(split_named, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))))
    return splits.pop() if len(splits) == 1 else None


def splits_of_folders(folders: Collection[PurePath]) -> dict[PurePath, str | None]:
    """The split of each folder, given from the data set's root.

    A name that only holds a split's word, such as `seg_test`, counts where it is one of a few. Among many, it is a
    class such as `test_tube`.
    """
    siblings = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder.parts):
            siblings[folder.parts[:depth]].add(name)

    def split_of(parts: tuple[str, ...]) -> str | None:
        named = [split for name in parts if (split := split_named(name))] or [
            split
            for depth, name in enumerate(parts)
            if " " not in name and 1 < len(siblings[parts[:depth]]) <= _MOST_SPLIT_FOLDERS
            if (split := split_among_words(name))
        ]
        held_out = [split for split in named if split != "train"]  # In `test/train`, a train is a vehicle.
        return (held_out or named)[-1] if named else None

    return {folder: split_of(folder.parts) for folder in folders}
