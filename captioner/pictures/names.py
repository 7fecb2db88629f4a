"""File names that mean the same photo wherever they occur."""

import re

_COCO_NAME = re.compile(r"(?:.*[/\\])?(?:COCO_[a-z]+\d{4}_)?(0{5}\d{7})(?:\.[a-z]+)?", re.IGNORECASE)
_FLICKR8K_NAME = re.compile(r"(\d{6,}_[0-9a-f]{10})(?:\.[^.]*)?")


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
