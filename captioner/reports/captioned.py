"""What figures and reports are told about one captioned image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class CaptionedPicture:
    image: Path
    caption: str
    words: Sequence[str]
    probabilities: Sequence[float]  # (words,)
    attention: np.ndarray | None  # (words, rows, columns) over the whole upright picture; a map sums to at most 1
    references: Sequence[str] = ()
    scores: Mapping[str, float] = field(default_factory=dict)  # by metric, times 100; empty without references
