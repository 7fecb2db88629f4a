"""Choosing the pictures that a model may fairly be scored on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from captioner.datasets.loading import load_dataset
from captioner.datasets.records import Record
from captioner.datasets.samples import Sample, find_samples, keep_decodable, unseen
from captioner.errors import CaptionerError, Setting
from captioner.inference.base import Captioner

log = logging.getLogger(__name__)
TRAINED_ON, UNREADABLE = "the model was trained on it, or on a copy", "it cannot be read"


def own_split(captioner: Captioner, split: str, root: Path | None = None) -> list[Record]:
    """A split of the data that the first model was trained on. `root` says where that is now."""
    source = captioner.data
    if source is None:
        raise CaptionerError(
            "this model names no data set; give ",
            Setting("references", "FOLDER"),
            ", or a FILE with ",
            Setting("data.images", "DIR"),
        )
    if not (root or source.root.is_absolute()):
        raise CaptionerError(
            "outside its run, a model does not know where its data is; say where with ", Setting("data.root", "DIR")
        )
    source = replace(source, root=root or source.root)
    if not source.root.exists():
        raise CaptionerError(
            f"{source.root}: the model's data is not there; say where it is with ", Setting("data.root", "DIR")
        )
    splits = load_dataset(source, captioner.split.held_out, keep_twins=captioner.split.keep_twins).splits
    if split not in splits:
        raise CaptionerError(f"{source.root} has no {split} split with captions; it has {' and '.join(splits)}")
    return splits[split]


def in_style(records: Sequence[Record], captioner: Captioner, style: str | None) -> Sequence[Record]:
    """Where references have styles, a caption is fairly compared only with those in the style that it is written in."""
    styles = {each for record in records for each in record.styles if each}
    wanted = style or next(iter(captioner.styles), None)
    if style and styles and style not in styles:
        choices = ", ".join(sorted(styles))
        raise CaptionerError("no reference is in the style of ", Setting("style", style), f"; theirs are {choices}")
    if wanted not in styles:
        return records
    narrowed = []
    for record in records:
        if captions := tuple(text for text, own in zip(record.captions, record.styles, strict=False) if own == wanted):
            narrowed.append(replace(record, captions=captions, styles=(wanted,) * len(captions)))
    if left_out := sum(len(record.captions) for record in records) - sum(len(each.captions) for each in narrowed):
        log.info(
            "Scoring against the references in the style %r. That leaves out %d references and %d pictures.",
            wanted,
            left_out,
            len(records) - len(narrowed),
        )
    return narrowed


@dataclass(frozen=True)
class FairSamples:
    samples: list[Sample]
    trained_on: int  # How many of the pictures, whether or not they were kept.
    left_out: dict[Path, str]  # Why each of the others is not scored.

    def coverage(self) -> dict[str, int]:
        unreadable = list(self.left_out.values()).count(UNREADABLE)
        return {"trained_on": self.trained_on, "left_out": len(self.left_out), "unreadable": unreadable}


def fair_samples(captioner: Captioner, records: Sequence[Record], *, keep_seen: bool = False) -> FairSamples:
    """The readable pictures that no model was trained on, made ready."""
    found = find_samples(records)
    held_out = unseen(found, captioner.trained_on())
    seen, keep = len(found) - len(held_out), Setting("keep_seen", True)
    if seen and keep_seen:
        log.warning("The model was trained on %d of these %d pictures, which flatters its scores.", seen, len(found))
    elif not held_out:
        raise CaptionerError(
            "the model was trained on all of these pictures or on copies; choose others, or add ", keep
        )
    elif seen:
        log.warning("Leaving out %d of %d pictures that the model was trained on (see %s).", seen, len(found), keep)

    wanted = found if keep_seen else held_out
    samples = keep_decodable(wanted, captioner.prepare)
    refused, scored = _paths(found) - _paths(wanted), _paths(samples)
    paths = (record.path for record in records if record.path not in scored)
    return FairSamples(samples, seen, {path: TRAINED_ON if path in refused else UNREADABLE for path in paths})


def _paths(samples: Sequence[Sample]) -> set[Path]:
    return {sample.record.path for sample in samples}
