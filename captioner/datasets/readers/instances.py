"""The kinds of object in each picture, from COCO's instances_*.json."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from captioner.datasets.names import fold
from captioner.datasets.readers.coco import coco_index
from captioner.datasets.readers.text import read_text
from captioner.datasets.records import Record
from captioner.errors import CaptionerError, Setting
from captioner.pictures.names import coco_id

log = logging.getLogger(__name__)


def label_objects(splits: dict[str, list[Record]], place: Path) -> dict[str, list[Record]]:
    """Give the records the objects that a file, or a folder's instances_*.json files, list for their pictures."""
    files = sorted(place.glob("instances_*.json")) if place.is_dir() else [place]
    if not (files and place.exists()):
        raise CaptionerError(f"{place} holds no instances_*.json. Check ", Setting("data.instances"))
    labels = {picture: kinds for file in files for picture, kinds in _read_instances(file).items()}
    labelled = {
        split: [replace(record, objects=labels.get(_key(record.path.name), record.objects)) for record in records]
        for split, records in splits.items()
    }
    found = [_key(record.path.name) in labels for records in splits.values() for record in records]
    if not any(found):
        raise CaptionerError(f"{place} labels none of this data set's pictures. Check ", Setting("data.instances"))
    if not all(found):
        log.info("%s has no object labels for %d of the %d pictures.", place, found.count(False), len(found))
    return labelled


def _read_instances(file: Path) -> dict[int | str, tuple[str, ...]]:
    try:
        document = json.loads(read_text(file), object_hook=_without_outline)
        index = coco_index(document["images"], document["annotations"])
        kinds = {category["id"]: category["name"] for category in document["categories"]}
        return {
            _key(image["file_name"]): tuple(sorted({kinds[note["category_id"]] for note in index.imgToAnns[number]}))
            for number, image in index.imgs.items()
        }
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise CaptionerError(f"{file} is not in COCO's form: it needs images, annotations and categories.") from None


def _without_outline(item: dict[str, Any]) -> dict[str, Any]:
    """The outlines of train2017 would take gigabytes, so each is dropped as soon as it is parsed."""
    item.pop("segmentation", None)
    return item


def _key(name: str) -> int | str:
    """A COCO picture has one number under the names of both years."""
    number = coco_id(name)
    return fold(name).rpartition("/")[2] if number is None else number
