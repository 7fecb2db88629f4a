"""A finished search's tokens, as text. Nothing here imports torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from captioner.decoding.options import LAST_RESORT
from captioner.metrics.tokenizer import detokenize
from captioner.text.vocabulary import END, PAD, Vocabulary


@dataclass(frozen=True)
class Caption:
    text: str
    score: float  # From 0 to 1: exp(log-probability / length ** length_penalty), by which candidates are ranked.
    words: tuple[str, ...]
    confidence: float = 0.0  # From 0 to 1: an estimate of the chance that the caption names the right subject.
    # The rest is filled in only on request, and only for the best caption.
    probabilities: tuple[float, ...] = ()
    attention: np.ndarray | None = field(default=None, compare=False, repr=False)  # (words, rows, columns)


def spell(
    tokens: list[list[list[int]]],
    log_scores: list[list[float]],
    vocabulary: Vocabulary,
    top: int,
    prefix: Sequence[str] = (),
) -> list[list[Caption]]:
    """Each image's first `top` captions. The prefix comes as text, since the vocabulary may lack some of its words."""

    def caption(row: list[int], log_score: float) -> Caption:
        words = (*prefix, *vocabulary.decode(token for token in row if token not in (END, PAD)))
        return Caption(detokenize(words), math.exp(log_score), words, math.exp(log_score))

    captions = []
    for rows, scores in zip(tokens, log_scores, strict=True):
        usable = sum(score > LAST_RESORT for score in scores)  # A tiny vocabulary may not fill the beam.
        captions.append(list(map(caption, rows[: min(top, max(usable, 1))], scores)))
    return captions
