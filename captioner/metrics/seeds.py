"""Several training runs of one system, taken together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from captioner.metrics import bootstrap
from captioner.metrics.ngrams import Floats
from captioner.metrics.result import Result


@dataclass(frozen=True)
class OverSeeds:
    """One metric of one system. The results of systems that are compared must come from one `Scorer`."""

    scores: Floats  # One for each run.
    resampled: Floats | None  # The runs' mean score on each resample of the images.

    @classmethod
    def of(cls, results: Sequence[Result], name: str) -> "OverSeeds":
        resampled = [result.resampled[name] for result in results if name in result.resampled]
        mean = np.mean(resampled, axis=0) if len(resampled) == len(results) else None
        return cls(np.array([result.scores[name] for result in results]), mean)

    @property
    def mean(self) -> float:
        return float(self.scores.mean())

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation. One run has none."""
        return float(self.scores.std(ddof=1)) if len(self.scores) > 1 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.resampled is None else bootstrap.interval(self.resampled)

    def p_value(self, baseline: "OverSeeds") -> float | None:
        """A difference may be the luck of the images or of the seeds, so this is the larger of two tests' p-values."""
        from scipy.stats import ttest_ind_from_stats

        if self.resampled is None or baseline.resampled is None:
            return None
        over_images = bootstrap.p_value(self.mean - baseline.mean, self.resampled - baseline.resampled)
        if not (self.deviation or baseline.deviation):
            return over_images
        sides = [figure for side in (self, baseline) for figure in (side.mean, side.deviation or 0, len(side.scores))]
        # Welch's test needs both deviations. A lone run is taken to vary as much as the other side's runs do.
        over_seeds = ttest_ind_from_stats(*sides, equal_var=None in (self.deviation, baseline.deviation)).pvalue
        return max(over_images, float(over_seeds))
