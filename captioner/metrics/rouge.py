"""ROUGE-L (Lin 2004), as the official COCO evaluation computes it."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from captioner.metrics.ngrams import Floats, Sentence

BETA = 1.2  # How much more recall counts than precision.
EMPTY = "\U0010ffff"  # No token's id. The official code reads an empty caption as one word, so two of them match.


def rouge_l(candidates: Sequence[Sentence], references: Sequence[Sequence[Sentence]]) -> Floats:
    """Each image's score from 0 to 1. The best precision and the best recall may come from different references."""
    left = [candidate or EMPTY for candidate, group in zip(candidates, references, strict=True) for _ in group]
    right = [reference or EMPTY for group in references for reference in group]
    common = cpdist(left, right, scorer=LCSseq.similarity)
    starts = np.cumsum([0, *map(len, references)])[:-1]
    precision, recall = (np.maximum.reduceat(common / list(map(len, side)), starts) for side in (left, right))
    return (1 + BETA**2) * precision * recall / np.where(recall > 0, recall + BETA**2 * precision, 1)
