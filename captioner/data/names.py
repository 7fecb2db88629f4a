"""What the names of pictures and splits mean."""

import re

_COCO_NAME = re.compile(r"(?:.*[/\\])?(?:COCO_[a-z]+\d{4}_)?(\d{12})(?:\.[a-z]+)?", re.IGNORECASE)


def coco_id(name: str) -> int | None:
    """The id in `COCO_val2014_000000000042.jpg` or `000000000042.jpg`, with or without folders."""
    match = _COCO_NAME.fullmatch(name)
    return int(match[1]) if match else None
