"""What the names of pictures and splits mean."""

import re
import unicodedata
from pathlib import PurePath

SPLITS = ("train", "val", "test")

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_LABEL = re.compile(r"([a-z]+?)[-_ ]?(?:\d{4}|images|set|data)?")


def fold(name: str) -> str:
    """One spelling of a file's name, whichever system wrote it."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def split_named(label: str) -> str | None:
    """The split that a whole cell or folder name stands for, as `Validation` and `train2017` do."""
    match = _SPLIT_LABEL.fullmatch(label.strip().lower())
    return _SPLIT_WORDS.get(match[1]) if match else None


def split_of_folder(folder: PurePath) -> str | None:
    return next(filter(None, map(split_named, reversed(folder.parts))), None)


def split_of_file(file: PurePath) -> str | None:
    """The split in `captions_val2017.json`, `Flickr_8k.devImages.txt` or `test/metadata.csv`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", file.stem)
    splits = set(filter(None, map(split_named, words)))
    return splits.pop() if len(splits) == 1 else split_of_folder(file.parent)
