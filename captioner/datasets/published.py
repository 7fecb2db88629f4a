"""The layouts of the published data sets, whose files are known by name."""

from collections.abc import Sequence
from pathlib import Path

from captioner.datasets.description import Description
from captioner.datasets.readers.annotations import NoCaptionsError, Request
from captioner.datasets.readers.files import read_captions
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError, Setting

# A preset's title, and the names of its captions file in order of preference.
PUBLISHED = {
    "coco_karpathy": ("COCO", ("dataset_coco.json",)),
    "flickr8k": ("Flickr8k", ("Flickr8k.token.txt", "dataset_flickr8k.json", "captions.txt")),
    "flickr30k": ("Flickr30k", ("dataset_flickr30k.json", "results_20130124.token", "results.csv", "captions.txt")),
}
_COMMON_NAMES = ("captions.txt", "results.csv")  # These say nothing about a folder of unknown origin.


def read_coco_layout(root: Path, pictures: Path, source: DataSource, request: Request) -> Description | None:
    """COCO as it unpacks, or None. A split whose pictures were not downloaded is left out."""
    for year in [source.year] if source.year else [2017, 2014]:
        description = Description("generated shapes" if source.name == "shapes" else f"COCO {year}")
        for split in ("train", "val"):
            file, name = root / "annotations" / f"captions_{split}{year}.json", f"{split}{year}"
            near = next(filter(Path.is_dir, (pictures / "images" / name, pictures / name)), None)
            if file.is_file() and near:
                description.captions.append(captions := read_captions(file, request))
                captions.split, captions.near = split, near
            elif file.is_file():
                description.leave_out("captions files whose folder of pictures is not there", [file])
        if not description.captions:
            continue
        if (file := root / "annotations" / "captions_test.json").is_file():
            try:
                captions = read_captions(file, request)
                captions.split, captions.near = "test", description.captions[-1].near
                description.captions.append(captions)
            except NoCaptionsError:
                description.leave_out("files that hold no captions", [file])
        return description
    if source.name == "custom":
        return None
    year = source.year or 2017
    raise CaptionerError(
        f"{root} has no annotations/captions_val{year}.json with pictures in val{year}/. "
        "Run 'captioner download coco', or name COCO's folder with ",
        *(Setting("data.root"), ". For other layouts use ", Setting("data", "custom")),
    )


def find_published(folder: Path, files: Sequence[Path], preset: str) -> tuple[str, Path] | None:
    """The title and the captions file of a published data set among the files, which come shallowest first."""
    by_name = {file.name.lower(): file for file in reversed(files)}
    for name, (title, file_names) in PUBLISHED.items():
        for file_name in file_names:
            wanted = preset == name or (preset == "custom" and file_name not in _COMMON_NAMES)
            if wanted and (file := by_name.get(file_name.lower())):
                return title, file
        if preset == name:
            raise CaptionerError(
                f"{folder} has no {' or '.join(file_names)}. Name the folder of {title} with ",
                *(Setting("data.root"), ", or the captions file with ", Setting("data.annotations")),
            )
    return None
