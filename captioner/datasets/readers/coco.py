"""COCO's captions format, which VizWiz and nocaps share, and Karpathy's splits."""

from pathlib import Path
from types import FunctionType
from typing import Any

from captioner.datasets.readers.annotations import Annotation, CaptionsFile, NoCaptionsError, Request
from captioner.datasets.readers.table import read_split
from captioner.datasets.readers.text import LongCaptionError, clean_captions
from captioner.datasets.records import ImageId
from captioner.errors import CaptionerError

_SPLIT_KEYS = ("split", "subset", "set", "partition")


def coco_index(images: list[Any], annotations: list[Any]) -> Any:
    """pycocotools' index of parsed JSON. Its own loading uses the locale's encoding, and fails on some keys."""
    from pycocotools.coco import COCO

    index = COCO()
    index.dataset = {"images": images, "annotations": annotations}
    # The method prints its progress. A copy with a silent `print` leaves the standard output of other threads alone.
    FunctionType(COCO.createIndex.__code__, COCO.createIndex.__globals__ | {"print": lambda *_: None})(index)
    return index


def read_coco(file: Path, images: list[Any], notes: list[Any], request: Request) -> CaptionsFile:
    caption_key, style_key = request.caption or "caption", request.style or "style"
    if caption_key == request.taken or not any(isinstance(note, dict) and caption_key in note for note in notes):
        raise NoCaptionsError(f"{file} has no annotation with a {caption_key!r}. Use COCO's captions_*.json files.")
    annotations: list[Annotation] = []
    rejected = []
    place = "images"
    try:
        ids = {key: image["id"] for image in images for key in (image["id"], str(image["id"]))}
        place = "annotations"
        for note in notes:
            note.setdefault("id", None)
            key = note["image_id"]
            note["image_id"] = ids[key] if key in ids else ids.get(str(key))  # To pycocotools, "1" is not 1.
        index = coco_index(images, notes)
        for image in images:
            place = f"image {image['id']}"
            name, image_id, split = _name(image), _id(image["id"]), _split(image, request)
            if _name(index.imgs[image["id"]]) != name:
                raise CaptionerError(f"two pictures have the id {image['id']!r}. Give each its own.")
            by_style: dict[str, list[str]] = {"": []}
            for note in index.imgToAnns.pop(image["id"], ()):
                if note.get("is_precanned") or note.get("is_rejected"):
                    rejected.append(name)
                else:
                    by_style.setdefault(str(note.get(style_key) or ""), []).append(note.get(caption_key) or "")
            for style, texts in by_style.items():
                annotations.append(Annotation(name, clean_captions(texts), image_id, split, style))
    except (CaptionerError, LongCaptionError) as error:
        raise CaptionerError(f"{file}, {place}: ", error) from None
    except (KeyError, TypeError, AttributeError):
        raise CaptionerError(
            f"{file}, {place}: not COCO's form. Each image needs an id, and each annotation an image_id and one text."
        ) from None
    strays = [f"{str(note.get(caption_key))[:60]!r} in {file}" for note in index.imgToAnns.get(None, ())]
    left_out = {"captions marked as rejected or precanned": rejected, "captions of an unknown image_id": strays}
    columns = {"caption": caption_key} | ({"style": style_key} if any(row.style for row in annotations) else {})
    return CaptionsFile(file, "COCO JSON", annotations, columns, left_out)


def read_karpathy(file: Path, images: list[Any], request: Request) -> CaptionsFile:
    annotations: list[Annotation] = []
    try:
        for image in images:
            name = image["filename"].strip()
            texts = [line["raw"] or "" if "raw" in line else " ".join(line["tokens"]) for line in image["sentences"]]
            path = f"{image['filepath']}/{name}" if image.get("filepath") else name
            image_id = _id(image.get("cocoid", image.get("imgid", name)))
            annotations.append(Annotation(path, clean_captions(texts), image_id, _split(image, request)))
    except (CaptionerError, LongCaptionError) as error:
        raise CaptionerError(f"{file}, image {len(annotations) + 1}: ", error) from None
    except (KeyError, TypeError, AttributeError):
        raise CaptionerError(
            f"{file}, image {len(annotations) + 1}: not Karpathy's form. "
            "It needs a filename, a whole id and raw sentences."
        ) from None
    return CaptionsFile(file, "Karpathy JSON", annotations)


def _name(image: dict[str, Any]) -> str:
    return str(image.get("file_name") or image.get("filename") or image["id"]).strip()


def _id(value: object) -> ImageId:
    if isinstance(value, float) and value.is_integer():  # As pandas writes whole numbers.
        return int(value)
    if not isinstance(value, int | str):
        raise TypeError
    return value


def _split(image: dict[str, Any], request: Request) -> str | None:
    for key in [request.split] if request.split else _SPLIT_KEYS:
        if label := image.get(key):
            return read_split(label)
    return None
