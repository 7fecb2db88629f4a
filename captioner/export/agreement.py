"""Whether an exported file captions as its source does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from captioner.decoding.captions import Caption
from captioner.inference.base import Captioner
from captioner.metrics.scorer import score
from captioner.pictures.loading import ImageError
from captioner.pictures.sources import Picture

# Rounding can tip a near tie between two words, so not even float32 is asked to agree always.
LEAST_SAME = 0.9
LEAST_ROUGE_IN_INT8 = 65  # The captions of unrelated photos score about 30.


class Agreement(NamedTuple):
    pictures: int
    same_words: int
    same_words_and_score: int
    rouge: float  # Of one side's captions against the other's.

    def is_enough(self, *, int8: bool) -> bool:
        return self.rouge >= LEAST_ROUGE_IN_INT8 if int8 else self.same_words_and_score >= LEAST_SAME * self.pictures

    def __str__(self) -> str:
        return f"the same caption for {self.same_words} of {self.pictures} pictures (ROUGE-L {self.rouge:.1f})"


def compare(one: Captioner, other: Captioner, pictures: Sequence[Picture]) -> Agreement:
    pairs = list(zip(_best(one, pictures), _best(other, pictures), strict=True))
    same = [(a, b) for a, b in pairs if a.words == b.words]
    rouge = score([a.text for a, _ in pairs], [[b.text] for _, b in pairs]).scores["ROUGE-L"]
    return Agreement(len(pairs), len(same), sum(math.isclose(a.score, b.score, rel_tol=0.01) for a, b in same), rouge)


def patterns() -> list[Image.Image]:
    """Blotches of colour, from coarse to fine: pictures to check with when the user names none."""
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)) for side in range(2, 22)]


def _best(captioner: Captioner, pictures: Sequence[Picture]) -> list[Caption]:
    return [result[0] for _, result in captioner.stream(pictures) if not isinstance(result, ImageError)]
