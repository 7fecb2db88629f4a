"""Making the splits that a data set lacks."""

import hashlib
import logging
from collections.abc import Sequence

from captioner.datasets.joining import AnnotatedPicture
from captioner.datasets.names import fold
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError, Setting

log = logging.getLogger(__name__)

DEFAULT_FRACTION = 0.1
MIN_PICTURES_TO_SPLIT = 200
MIN_VALIDATION_PICTURES = 2  # CIDEr is undefined for one.


def check_fractions(source: DataSource) -> None:
    fractions = [DEFAULT_FRACTION if share is None else share for share in (source.val_fraction, source.test_fraction)]
    if not (min(fractions) >= 0 and sum(fractions) < 1):
        settings = Setting("data.val_fraction"), " and ", Setting("data.test_fraction")
        raise CaptionerError(*settings, " must be 0 or more, and their sum below 1.")


def pictures_to_divide(pictures: Sequence[AnnotatedPicture]) -> tuple[list[AnnotatedPicture], bool]:
    """The pictures that val is drawn from, all marked for training, and whether test is drawn from them too."""
    given = {picture.split for picture in pictures}
    if given in ({None}, {"val"}, {"test"}):
        if given != {None}:
            log.warning("The data has only a %s split, so it is read as if it had none, and trained on.", *given)
        for picture in pictures:
            picture.split = "train"
        return list(pictures), True
    return [picture for picture in pictures if picture.split == "train" and "val" not in given], False


def hold_out(pictures: Sequence[AnnotatedPicture], source: DataSource, needs_test: bool, keep_twins: bool) -> None:
    """Move some pictures to val and test. A hash of the name decides, so others can come and go without moving it."""
    automatic = DEFAULT_FRACTION if len(pictures) >= MIN_PICTURES_TO_SPLIT and source.val_fraction != 0 else 0
    val_share = automatic if source.val_fraction is None else source.val_fraction
    test_share = (automatic if source.test_fraction is None else source.test_fraction) if needs_test else 0
    if not val_share and source.val_fraction is None:
        log.info("%d pictures are too few for validation to mean anything, so none is held out for it.", len(pictures))
    if not (val_share or test_share):
        return
    groups = _twins(pictures) if keep_twins else [[picture] for picture in pictures]
    draws = sorted(((_draw(min(p.name for p in group)), group) for group in groups), key=lambda pair: pair[0])
    tests = sum(draw < test_share for draw, _ in draws)
    vals = sum(draw < test_share + val_share for draw, _ in draws) - tests
    if val_share:
        vals = max(vals, min(MIN_VALIDATION_PICTURES, (len(draws) - tests) // 2))
    for rank, (_, group) in enumerate(draws[: tests + vals]):
        for picture in group:
            picture.split = "test" if rank < tests else "val"
    counts = (sum(picture.split == split for picture in pictures) for split in ("val", "test"))
    log.info("Of %d pictures, holding out %d for val and %d for test.", len(pictures), *counts)


def _twins(pictures: Sequence[AnnotatedPicture]) -> list[list[AnnotatedPicture]]:
    from captioner.pictures.identity import group_twins, identify  # Scoring a file needs no picture library.

    groups: dict[int, list[AnnotatedPicture]] = {}
    for picture, first in zip(pictures, group_twins(identify([picture.path for picture in pictures])), strict=True):
        groups.setdefault(first, []).append(picture)
    return list(groups.values())


def _draw(name: str) -> float:
    """Uniform in [0, 1). The extension is left out, so that a converted picture stays where it was."""
    digest = hashlib.sha256(fold(name).rsplit(".", 1)[0].encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
