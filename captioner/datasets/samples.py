"""A data set's records, narrowed to those whose pictures can be used."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from captioner.datasets.records import Record
from captioner.errors import CaptionerError
from captioner.pictures.identity import Identity, SeenPictures, identify
from captioner.pictures.loading import ImageError

log = logging.getLogger(__name__)
TOLERATED_SHARE = 0.05
TOLERATED_COUNT = 3
NAMED = 20


class Sample(NamedTuple):
    record: Record
    identity: Identity

    @property
    def digest(self) -> str:
        return self.identity.digest


def find_samples(records: Sequence[Record]) -> list[Sample]:
    """The records whose files can be read."""
    found = identify([record.path for record in records])
    _report([each for each in found if isinstance(each, ImageError)], len(records))
    return [Sample(record, each) for record, each in zip(records, found, strict=True) if isinstance(each, Identity)]


def keep_decodable(
    samples: Sequence[Sample], prepare: Callable[[Mapping[str, Path]], Mapping[str, ImageError]]
) -> list[Sample]:
    """The samples that `prepare`, given paths by digest, finds no fault with."""
    failures = prepare({sample.digest: sample.record.path for sample in samples})
    _report([failures[sample.digest] for sample in samples if sample.digest in failures], len(samples))
    return [sample for sample in samples if sample.digest not in failures]


def unseen(samples: Sequence[Sample], seen: SeenPictures) -> list[Sample]:
    """The samples that are neither among the seen pictures nor twins of them."""
    were_seen = seen.contains([sample.identity for sample in samples])
    return [sample for sample, was_seen in zip(samples, were_seen, strict=True) if not was_seen]


def _report(failures: Sequence[ImageError], total: int) -> None:
    """A few bad pictures are named and skipped. Many mean that something else is wrong."""
    if failures and (len(failures) == total or len(failures) > max(TOLERATED_COUNT, TOLERATED_SHARE * total)):
        raise CaptionerError(
            f"{len(failures):,} of {total:,} pictures cannot be read, such as {failures[0]}. "
            "Check where the pictures are; `captioner inspect` lists the bad ones"
        )
    for failure in failures[:NAMED]:
        log.warning("Skipping %s", failure)
    if len(failures) > NAMED:
        log.warning("Skipping %d more bad pictures; `captioner inspect` lists them.", len(failures) - NAMED)
