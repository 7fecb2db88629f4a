"""A folder of pictures as records without captions, for the metrics that need no references."""

from pathlib import Path

from captioner.datasets.records import Record
from captioner.errors import CaptionerError
from captioner.pictures.finding import find_images


def uncaptioned_records(folder: Path) -> list[Record]:
    paths = list(find_images([folder])) if folder.is_dir() else []
    if not paths:
        raise CaptionerError(f"{folder} is not a folder with pictures in it")
    names = (path.relative_to(folder).as_posix() for path in paths)
    return [Record(name, path, (), name=name) for name, path in zip(names, paths, strict=True)]
