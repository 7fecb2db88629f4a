"""Where a data set is and how to read it: the keys of `conf/data/*.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class DataSource:
    name: Literal["coco", "coco_karpathy", "flickr8k", "flickr30k", "custom", "shapes"]
    root: Path
    annotations: Path | None = None  # The captions file, inside `root` or absolute. None finds it.
    images: Path | None = None  # The pictures folder, likewise.
    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    year: Literal[2014, 2017] | None = None  # COCO's edition. None takes the newest in `root`.
    val_fraction: float = 0.1  # Used only when the files give no validation split.
    test_fraction: float = 0.1  # Used only when the files give no splits at all.
