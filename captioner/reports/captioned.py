"""What figures and reports are told about one captioned image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from captioner.decoding.captions import Caption


@dataclass(frozen=True)
class CaptionedPicture:
    """With only `image` and `caption`, it is a caption that the model has no account of, such as a person's edit."""

    image: Path
    caption: str
    words: Sequence[str] = ()
    probabilities: Sequence[float] = ()  # (words,)
    attention: np.ndarray | None = None  # (words, rows, columns) over the upright picture; a map sums to at most 1
    references: Sequence[str] = ()
    scores: Mapping[str, float] = field(default_factory=dict)  # by metric, times 100; empty without references
    confidence: float | None = None  # from 0 to 1

    @classmethod
    def of(
        cls, image: Path, best: Caption, references: Sequence[str] = (), scores: Mapping[str, float] | None = None
    ) -> Self:
        words = best.words if best.probabilities else ()
        return cls(
            image, best.text, words, best.probabilities, best.attention, references, scores or {}, best.confidence
        )
