"""Putting the corrections that a report saved into a file of captions, or into sidecars."""

import logging
import os
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path

from captioner.errors import CaptionerError, Setting
from captioner.pictures.finding import find_images
from captioner.results import ROW_FORMATS, SIDECAR_FORMATS
from captioner.results.reading import SavedOutput
from captioner.results.rows import UnusableOutput
from captioner.results.writer import CaptionJob, Writer

log = logging.getLogger(__name__)


def read_corrections(file: Path) -> dict[str, str]:
    saved = SavedOutput(file)
    if saved.form != "csv":
        raise CaptionerError(f"{file} is not a file of corrections, which starts with the header image,caption")
    corrections: dict[str, str] = {}
    for name, caption in saved.rows():
        if corrections.setdefault(str(name), caption) != caption:
            raise CaptionerError(f"{file} has two different captions for {name}; keep one")
    if not corrections:
        raise CaptionerError(f"{file} holds no corrections")
    return corrections


def merge_into_file(corrections: Mapping[str, str], file: Path, root: Path | None = None) -> Path:
    """Return the folder that the corrections' names were found in."""
    try:
        writer = ROW_FORMATS[SavedOutput(file).form](file, False, 1, CaptionJob())
    except UnusableOutput as error:
        raise error.args[0] from None
    with closing(writer):
        pictures = {_absolute(path) for path in writer.pictures()}
        if root:  # Numbers in COCO's results do not say where their pictures are.
            pictures |= set(map(_absolute, find_images([root])))
        root = _find_root(corrections, pictures, root, f"the pictures of {file}")
        _merge(corrections, root, writer)
    return root


def merge_into_sidecars(
    corrections: Mapping[str, str], folder: Path, form: str | None = None, root: Path | None = None
) -> Path:
    pictures = {_absolute(path) for path in find_images([folder])}
    if root is None and all(_absolute(folder / name) in pictures for name in corrections):
        root = folder
    root = _find_root(corrections, pictures, root, f"the pictures in {folder}")
    forms = (
        [form]
        if form
        else [
            name for name, writer in SIDECAR_FORMATS.items() if any(map(os.path.isfile, map(writer.sidecar, pictures)))
        ]
    )
    if len(forms) != 1:
        raise CaptionerError(
            f"{folder} has {'both .txt and .xmp sidecars' if forms else 'no sidecars'}; say which to write with ",
            Setting("format", "sidecar"),
            " or ",
            Setting("format", "xmp"),
        )
    writer = SIDECAR_FORMATS[forms[0]](None, False, 1, CaptionJob())
    writer.refuse_shared_sidecars(lambda: sorted(pictures))
    _merge(corrections, root, writer)
    return root


def _merge(corrections: Mapping[str, str], root: Path, writer: Writer) -> None:
    for name in corrections:  # A sidecar that cannot be read should stop the merge before anything changes.
        writer.held(root / name)
    for name, caption in corrections.items():
        if replaced := writer.correct(root / name, caption):
            log.info("The correction of %s replaces %r.", name, replaced)


def _find_root(names: Collection[str], pictures: set[Path], given: Path | None, where: str) -> Path:
    """A report names pictures from the folder that was captioned, and its corrections do not say which that was."""
    folders = {folder for parent in {path.parent for path in pictures} for folder in (parent, *parent.parents)}
    missing = {
        root: next((name for name in names if _absolute(root / name) not in pictures), None)
        for root in ([given] if given else sorted(folders))
    }
    roots = [root for root, name in missing.items() if name is None]
    if len(roots) > 1 and (shared := Path(os.path.commonpath(pictures))) in roots:
        return shared
    if len(roots) > 1:
        raise CaptionerError(
            f"the corrections fit the pictures in both {roots[0]} and {roots[1]}; say which with ",
            Setting("images", "DIR"),
        )
    if not roots:
        reached = set(missing.values())  # The folder that fits best is the one that fails last.
        name = next(name for name in reversed(list(names)) if name in reached or not reached)
        raise CaptionerError(f"{name} is not among {where}; name the captions that the report was made with")
    return roots[0]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - Unlike `resolve`, it keeps the names of links.
