"""How far a score depends on which images happened to be in the test set."""

import numpy as np

from captioner.metrics.ngrams import Floats

RESAMPLES = 1000
SEED = 0
BLOCK = 100  # Resamples in one matrix product. Many small products stall on their threads when the machine is busy.


def resampled_sums(statistics: Floats) -> Floats:
    """(RESAMPLES, columns) sums of (images, columns) statistics over images drawn with replacement.

    The draws depend on the number of images alone, so two systems scored on the same images are paired.
    """
    generator, images = np.random.default_rng(SEED), len(statistics)
    weights, sums = np.empty((BLOCK, images)), []
    for _ in range(RESAMPLES // BLOCK):
        for row in weights:
            row[:] = np.bincount(generator.integers(images, size=images), minlength=images)
        sums.append(weights @ statistics)
    return np.concatenate(sums)


def interval(resampled: Floats) -> tuple[float, float]:
    """The central 95% of resampled scores. A resample with nothing to count, such as no mention, has no score."""
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(low), float(high)


def p_value(difference: float, resampled: Floats) -> float:
    """Two-sided: how often the resampled differences, moved to a mean of zero, are as large as the observed one."""
    resampled = resampled[~np.isnan(resampled)]
    as_large = np.abs(resampled - resampled.mean()) >= abs(difference)
    return float((as_large.sum() + 1) / (len(resampled) + 1))
