"""CHAIR (Rohrbach et al. 2018): how often captions name objects that are not in the picture."""

import logging
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from captioner.errors import CaptionerError, Setting
from captioner.metrics.metric import Metric
from captioner.metrics.objects import ObjectNames
from captioner.metrics.result import short_hash

log = logging.getLogger(__name__)
Labels = Collection[str] | None  # The kinds of object in a picture. None if nobody labelled it.


class Truth(NamedTuple):
    """What a caption of one picture is judged by, in CHAIR and in the reward for true captions."""

    worth_naming: set[str]  # The kinds that a reference names.
    there: set[str]  # Those, and the labelled ones.

    @classmethod
    def of(cls, names: ObjectNames, references: Iterable[str], labels: Iterable[str]) -> "Truth":
        worth_naming = set().union(*map(names.mentioned, references))
        return cls(worth_naming, worth_naming.union(map(names.kind, labels)))

    def invented(self, named: Iterable[str]) -> int:
        return sum(kind not in self.there for kind in named)

    def recalled(self, named: Iterable[str]) -> int:
        return len(self.worth_naming.intersection(named))


class Chair:
    """Pictures without labels count for nothing: what is in them is not known."""

    def __init__(self, references: Sequence[Sequence[str]], objects: Sequence[Labels], synonyms: Path | None) -> None:
        if len(objects) != len(references) or any(isinstance(labels, str) for labels in objects):
            raise CaptionerError(Setting("objects"), f" needs a list of labels for each of {len(references):,} images.")
        labelled = [labels for labels in objects if labels is not None]
        if not labelled:
            raise CaptionerError("CHAIR needs the pictures' objects, and none of these pictures is labelled.")
        if len(labelled) < len(objects):
            log.warning("CHAIR covers only the %d of %d images with labelled objects.", len(labelled), len(objects))
        self._names = ObjectNames.load(synonyms, sorted(set().union(*labelled)))
        self._truths = [
            None if labels is None else Truth.of(self._names, group, labels)
            for group, labels in zip(references, objects, strict=True)
        ]
        present = short_hash(sorted(",".join(sorted(truth.there)) for truth in self._truths if truth))
        self.signature = f"chair:{'file' if synonyms else 'own'}-{self._names.digest}|objects:{len(labelled)}-{present}"

    def metrics(self, captions: Sequence[str]) -> list[Metric]:
        counts = np.zeros((len(captions), 5))
        for row, caption, truth in zip(counts, captions, self._truths, strict=True):
            if truth:
                named = self._names.mentions(caption)
                row[:] = 1, len(named), truth.invented(named), truth.recalled(named), len(truth.worth_naming)
        labelled, mentions, invented, recalled, worth_naming = counts.T
        return [
            Metric.ratio("CHAIRs", np.minimum(invented, 1), labelled),
            Metric.ratio("CHAIRi", invented, mentions),
            Metric.ratio("Object recall", recalled, worth_naming),
        ]
