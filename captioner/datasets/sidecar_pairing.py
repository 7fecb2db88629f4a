"""Which text files are sidecars, and of which pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from captioner.datasets.description import Description
from captioner.datasets.names import fold
from captioner.datasets.picture_folder import PictureFolder
from captioner.datasets.readers.annotations import Annotation, CaptionsFile
from captioner.datasets.readers.sidecars import SIDECAR_SUFFIXES, read_sidecars
from captioner.datasets.source import SidecarReading
from captioner.errors import CaptionerError, Setting


def pair_sidecars(files: Sequence[Path], pictures: PictureFolder) -> dict[Path, Path]:
    """Pair x.txt, x.caption or x.jpg.txt with the picture beside it or, from a folder without pictures, elsewhere."""
    if not (texts := [file for file in files if file.suffix.lower() in SIDECAR_SUFFIXES]):
        return {}
    beside: dict[tuple[Path, str], list[Path]] = {}
    for path in pictures.paths:
        for name in (path.name, path.stem):
            beside.setdefault((path.parent, fold(name)), []).append(path)
    picture_folders = {folder for folder, _ in beside}
    folder_names = {folder.name for folder in picture_folders}
    pairs = {}
    for file in texts:
        found = beside.get((file.parent, fold(file.stem)), [])
        if file.parent not in picture_folders:
            # As in captions/cats/1.txt for images/cats/1.jpg, or cats/captions/1.txt for cats/images/1.jpg.
            found = pictures.named(f"{file.parent.name}/{file.stem}" if file.parent.name in folder_names else file.stem)
            found = [path for path in found if path.parent.parent == file.parent.parent] or found
        if len(found) > 1:
            raise CaptionerError(f"{file} could belong to {found[0]} or {found[1]}. Rename it {found[0].name}.txt.")
        if found:
            pairs[file] = found[0]
    # A folder of pictures with sidecars of its own takes none from another: cats/1.txt is not about dogs/1.jpg.
    served = {path.parent for file, path in pairs.items() if file.parent.name == path.parent.name}
    return {
        file: path for file, path in pairs.items() if file.parent.name == path.parent.name or path.parent not in served
    }


def gather_sidecars(
    pairs: Mapping[Path, Path], pictures: PictureFolder, reading: SidecarReading | None, description: Description
) -> CaptionsFile:
    """Read one sidecar for each picture, as if they were the rows of one file."""
    chosen: dict[Path, Path] = {}
    # Where a picture has both, x.txt usually holds tags and x.caption the sentence. x.jpg.txt is surer than x.txt.
    for file in sorted(pairs, key=lambda f: (not f.stat().st_size, f.suffix.lower() != ".caption", -len(f.name))):
        first = chosen.setdefault(pairs[file], file)
        if first != file and first.name == file.name:
            raise CaptionerError(
                f"{first} and {file} both belong to {pairs[file]}. Name the folder to read with ",
                Setting("data.annotations"),
            )
        if first != file:
            description.leave_out("sidecars of a picture that has another", [file])
    names = map(pictures.name_of, chosen)
    captions = read_sidecars(list(chosen.values()), reading)
    annotations = [Annotation(name, texts, name) for name, texts in zip(names, captions, strict=True)]
    unit = "file" if reading == "whole" else "line"
    return CaptionsFile(
        pictures.root, "sidecar text files", annotations, {"caption": f"each {unit}"}, near=pictures.root
    )
