"""COCO's captions format, which VizWiz and nocaps share, and Karpathy's splits."""

import contextlib
import io
import logging
from pathlib import Path
from typing import Any

from captioner.datasets.names import split_named
from captioner.datasets.readers.entries import Annotations, Entry, NoCaptionsError
from captioner.datasets.readers.text import clean_captions
from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError

log = logging.getLogger(__name__)


def coco_index(images: list[Any], annotations: list[Any]) -> Any:
    from pycocotools.coco import COCO

    index = COCO()  # Its own loading uses the locale's encoding, and fails on a "categories" key.
    index.dataset = {"images": images, "annotations": annotations}
    with contextlib.redirect_stdout(io.StringIO()):
        index.createIndex()
    return index


def read_coco(file: Path, images: list[Any], annotations: list[Any], caption_key: str) -> Annotations:
    if not any(isinstance(note, dict) and caption_key in note for note in annotations):
        raise NoCaptionsError(f"{file} has no annotation with a {caption_key!r}. Use COCO's captions_*.json files.")
    place = "images"
    try:
        ids = {key: image["id"] for image in images for key in (image["id"], str(image["id"]))}
        place = "annotations"
        for note in annotations:
            note.setdefault("id", None)
            key = note["image_id"]
            note["image_id"] = ids[key] if key in ids else ids.get(str(key))  # To pycocotools, "1" is not 1.
        index = coco_index(images, annotations)
        entries = []
        for image in images:
            place = f"image {image['id']}"
            name = _name(image)
            if _name(index.imgs[image["id"]]) != name:
                raise CaptionerError(f"{file}: two pictures have the id {image['id']!r}. Give each its own.")
            notes = index.imgToAnns.pop(image["id"], ())
            texts = [n.get(caption_key) or "" for n in notes if not (n.get("is_precanned") or n.get("is_rejected"))]
            entries.append(Entry(name, clean_captions(texts), _id(image["id"]), _split(file, name, image)))
    except (KeyError, TypeError, AttributeError):
        raise CaptionerError(
            f"{file}, {place}: not COCO's form. Each image needs an id, and each annotation an image_id and one text."
        ) from None
    if strays := index.imgToAnns.get(None):
        log.warning("%s: left out %d captions whose image_id is not among its images.", file, len(strays))
    return Annotations("COCO JSON", entries)


def read_karpathy(file: Path, images: list[Any]) -> Annotations:
    entries = []
    try:
        for image in images:
            name = image["filename"].strip()
            texts = [line["raw"] or "" if "raw" in line else " ".join(line["tokens"]) for line in image["sentences"]]
            entries.append(
                Entry(
                    f"{image['filepath']}/{name}" if image.get("filepath") else name,
                    clean_captions(texts),
                    _id(image.get("cocoid", image.get("imgid", name))),
                    _split(file, name, image),
                )
            )
    except (KeyError, TypeError, AttributeError):
        raise CaptionerError(
            f"{file}, image {len(entries) + 1}: not Karpathy's form. It needs a filename, a whole id and raw sentences."
        ) from None
    return Annotations("Karpathy JSON", entries)


def _name(image: dict[str, Any]) -> str:
    return str(image.get("file_name") or image.get("filename") or image["id"]).strip()


def _id(value: object) -> ImageId:
    if isinstance(value, float) and value.is_integer():  # As pandas writes whole numbers.
        return int(value)
    if not isinstance(value, int | str):
        raise TypeError
    return value


def _split(file: Path, name: str, image: dict[str, Any]) -> str | None:
    if not (label := image.get("split")):
        return None
    if not (split := split_named(str(label))):
        raise CaptionerError(f"{file}, {name}: {label!r} is not a split. Use train, val or test.")
    return split
