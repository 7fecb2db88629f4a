"""Choosing the pictures that a model may fairly be scored on."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from captioner.datasets.loading import load_dataset
from captioner.datasets.records import Record
from captioner.datasets.samples import Sample, find_samples, keep_decodable, unseen
from captioner.errors import CaptionerError
from captioner.inference.base import Captioner

log = logging.getLogger(__name__)


def own_split(captioner: Captioner, split: str, root: Path | None = None) -> list[Record]:
    """A split of the data that the first model was trained on. `root` says where that is now."""
    source = captioner.data
    if source is None:
        raise CaptionerError("this model names no data set; give --references FOLDER, or a FILE with --images DIR")
    source = replace(source, root=root or source.root)
    if not source.root.exists():
        raise CaptionerError(f"{source.root}: the model's data is not there; say where it is with --data-root DIR")
    splits = load_dataset(source).splits
    if split not in splits:
        raise CaptionerError(f"{source.root} has no {split} split with captions; it has {' and '.join(splits)}")
    return splits[split]


def fair_samples(
    captioner: Captioner, records: Sequence[Record], *, keep_seen: bool = False
) -> tuple[list[Sample], dict[str, int]]:
    """The readable pictures that no model was trained on, made ready; and the counts of the others."""
    found = find_samples(records)
    held_out = unseen(found, captioner.trained_on())
    seen = len(found) - len(held_out)
    if seen and keep_seen:
        log.warning("The model was trained on %d of these %d pictures, which flatters its scores.", seen, len(found))
    elif not held_out:
        raise CaptionerError("the model was trained on all of these pictures; choose others, or add --keep-seen")
    elif seen:
        log.warning("Leaving out %d of %d pictures that the model was trained on (see --keep-seen).", seen, len(found))

    wanted = found if keep_seen else held_out
    samples = keep_decodable(wanted, captioner.prepare)
    unreadable = len(records) - len(found) + len(wanted) - len(samples)
    return samples, {"trained_on": seen, "left_out": len(records) - len(samples), "unreadable": unreadable}
