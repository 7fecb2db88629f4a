"""The form that every metric takes: statistics that add up over images, and a formula for their sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from captioner.metrics.ngrams import Floats


@dataclass(frozen=True)
class Metric:
    names: list[str]
    statistics: Floats  # (images, columns), which add up over any set of images.
    formula: Callable[[Floats], Floats]  # (rows, columns) sums -> (rows, names) scores

    @classmethod
    def ratio(cls, name: str, counts: Floats, totals: Floats) -> "Metric":
        """The sum of the counts over the sum of the totals. It is NaN where the totals are zero."""
        return cls([name], np.column_stack([counts, totals]), _divide)

    @classmethod
    def mean(cls, name: str, scores: Floats) -> "Metric":
        return cls.ratio(name, scores, np.ones(len(scores)))

    def scores(self, sums: Floats) -> dict[str, Floats]:
        return dict(zip(self.names, 100 * self.formula(sums).reshape(len(sums), -1).T, strict=True))


def apply_metrics(metrics: Sequence[Metric], sums: Floats) -> dict[str, Floats]:
    """Scores by name, from every metric's statistics side by side."""
    parts = np.split(sums, np.cumsum([metric.statistics.shape[1] for metric in metrics])[:-1], axis=1)
    return {name: s for metric, part in zip(metrics, parts, strict=True) for name, s in metric.scores(part).items()}


def _divide(sums: Floats) -> Floats:
    return sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)
