"""What the names of pictures and splits mean."""

import re
import unicodedata
from pathlib import PurePath

SPLITS = ("train", "val", "test")

_COCO_NAME = re.compile(r"(?:.*[/\\])?(?:COCO_[a-z]+\d{4}_)?(0{5}\d{7})(?:\.[a-z]+)?", re.IGNORECASE)
_FLICKR8K_NAME = re.compile(r"(\d{6,}_[0-9a-f]{10})(?:\.[^.]*)?")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_LABEL = re.compile(r"([a-z]+?)[-_ ]?(?:\d{4}|images|set|data)?")


def coco_id(name: str) -> int | None:
    """The id in `COCO_val2014_000000000042.jpg` or `000000000042.jpg`, with or without folders."""
    match = _COCO_NAME.fullmatch(name)
    return int(match[1]) if match else None


def world_name(file_name: str) -> str | None:
    """For a COCO or Flickr8k photo, a name that is the same in every release and resized copy, and no other's."""
    if (number := coco_id(file_name)) is not None:
        return f"coco {number}"
    match = _FLICKR8K_NAME.fullmatch(file_name)
    return f"flickr {match[1]}" if match else None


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
