"""ROUGE-L (Lin 2004), as the official COCO evaluation computes it."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from captioner.metrics.ngrams import Floats, Tokens

BETA = 1.2  # How much more recall counts than precision.


def rouge_l(candidates: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Floats:
    """Each image's score from 0 to 1. The best precision and the best recall may come from different references."""
    # The official code reads an empty caption as one empty word, so two of them match.
    left = [candidate or [""] for candidate, group in zip(candidates, references, strict=True) for _ in group]
    right = [reference or [""] for group in references for reference in group]
    common = cpdist(left, right, scorer=LCSseq.similarity)
    starts = np.cumsum([0, *map(len, references)])[:-1]
    precision, recall = (np.maximum.reduceat(common / list(map(len, side)), starts) for side in (left, right))
    return (1 + BETA**2) * precision * recall / np.where(recall > 0, recall + BETA**2 * precision, 1)
