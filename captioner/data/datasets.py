"""From a folder to a data set with splits."""

import contextlib
import io
import json
from pathlib import Path

from captioner.data.records import Dataset, Record
from captioner.data.source import DataSource
from captioner.errors import CaptionerError


def read_references(file: Path, images: Path | None = None, split: str | None = None) -> list[Record]:
    from pycocotools.coco import COCO

    coco = COCO()
    coco.dataset = json.loads(file.read_bytes())
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    return [
        Record(
            key,
            (images or file.parent) / coco.imgs[key].get("file_name", str(key)),
            tuple(" ".join(note["caption"].split()) for note in notes),
        )
        for key, notes in sorted(coco.imgToAnns.items())
    ]


def load_dataset(source: DataSource) -> Dataset:
    root = source.root.expanduser()
    if (root / "annotations").is_dir():
        parts = {"train": ("train2017", "train2017"), "val": ("val2017", "val2017"), "test": ("test", "val2017")}
        files = {split: root / "annotations" / f"captions_{name}.json" for split, (name, _) in parts.items()}
        return Dataset(
            "COCO 2017", {s: read_references(file, root / parts[s][1]) for s, file in files.items() if file.exists()}
        )
    if not (root / "Flickr8k.token.txt").exists():
        raise CaptionerError(f"{root} holds no captions. Set data.root to the data set's folder.")
    captions: dict[str, list[str]] = {}
    for line in (root / "Flickr8k.token.txt").read_text("utf-8").splitlines():
        key, caption = line.split("\t", 1)
        captions.setdefault(key.rpartition("#")[0], []).append(" ".join(caption.split()))
    return Dataset(
        "Flickr8k",
        {
            split: [
                Record(name, root / "Flicker8k_Dataset" / name, tuple(captions[name]))
                for name in sorted((root / f"Flickr_8k.{word}Images.txt").read_text("utf-8").split())
            ]
            for split, word in {"train": "train", "val": "dev", "test": "test"}.items()
        },
    )
