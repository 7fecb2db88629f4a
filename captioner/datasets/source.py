"""Where a data set is and how to read it: the keys of `conf/data/*.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

NO_COLUMN = "none"  # As the name of an optional column, it says that the data has no such column.

SidecarReading = Literal["lines", "whole"]


@dataclass(frozen=True)
class DataSource:
    """None leaves a setting to detection. Stored configs may lack any field that has a default."""

    name: Literal["coco", "coco_karpathy", "flickr8k", "flickr30k", "custom", "shapes"]
    root: Path
    annotations: Path | None = None  # The captions file, inside `root` or absolute.
    images: Path | None = None  # The pictures folder, likewise.
    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    year: Literal[2014, 2017] | None = None  # COCO's edition. None takes the newest in `root`.
    val_fraction: float | None = None  # Used only when the files give no validation split.
    test_fraction: float | None = None  # Used only when the files give no splits at all.
    style_column: str | None = None
    names_column: str | None = None
    objects_column: str | None = None
    instances: Path | None = None  # COCO's instances_*.json, or a folder of them, inside `root` or absolute.
    sidecars: SidecarReading | None = None  # Whether each line of a sidecar is a caption, or the whole file is one.
    unsplit: Literal["train", "val", "test", "skip"] | None = None  # For pictures that the set's own splits omit.
