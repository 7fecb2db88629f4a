"""A system's scores, with what is needed to judge and to reproduce them."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from captioner.metrics import bootstrap
from captioner.metrics.ngrams import Floats


@dataclass(frozen=True)
class Result:
    """Scores are the official ones times 100. One that is undefined, such as CIDEr-D for a single image, is NaN."""

    scores: dict[str, float]
    signature: str
    images: int
    mean_length: float  # In tokens.
    vocabulary: int  # Distinct tokens in the captions.
    distinct: float  # Distinct captions, as a share of all, from 0 to 1.
    per_image: dict[str, Floats] = field(repr=False)
    resampled: dict[str, Floats] = field(repr=False)  # Bootstrap scores; none for one image or if not asked for.

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each score's 95% interval."""
        return {name: bootstrap.interval(scores) for name, scores in self.resampled.items()}

    def p_values(self, baseline: "Result") -> dict[str, float]:
        """Paired significance of each difference from a result of the same `Scorer`."""
        return {
            name: bootstrap.p_value(self.scores[name] - baseline.scores[name], scores - baseline.resampled[name])
            for name, scores in self.resampled.items()
            if name in baseline.resampled
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "scores": {name: None if math.isnan(score) else score for name, score in self.scores.items()},
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "images": self.images,
            "mean_length": self.mean_length,
            "vocabulary": self.vocabulary,
            "distinct": self.distinct,
            "signature": self.signature,
        }


def short_hash(lines: Iterable[str]) -> str:
    """For a signature."""
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:8]
