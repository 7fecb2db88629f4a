import numpy as np
import pytest
from scipy.stats import ttest_ind

from captioner.metrics.seeds import OverSeeds

NOISE = np.random.default_rng(0).normal(size=(2, 1000))


def systems(baseline, other, image_noise):
    return [
        OverSeeds(np.array(scores, float), np.mean(scores) + image_noise * noise)
        for scores, noise in zip((baseline, other), NOISE, strict=True)
    ]


def test_a_difference_must_outlast_both_the_seeds_and_the_images():
    baseline, other = systems([10, 20, 30], [21, 25, 29], image_noise=0.1)
    assert (other.mean, other.deviation) == (25, 4)
    assert other.p_value(baseline) == pytest.approx(ttest_ind([10, 20, 30], [21, 25, 29], equal_var=False).pvalue)
    for image_noise, significant in ((0.1, True), (10, False)):
        baseline, other = systems([20, 20.1, 19.9], [25, 25.1, 24.9], image_noise)
        assert (other.p_value(baseline) < 0.05) == significant


def test_single_runs():
    baseline, other = systems([20], [25], image_noise=0.1)
    assert other.deviation is None and other.p_value(baseline) == 1 / 1001
    baseline, other = systems([10, 20, 30], [25], image_noise=0.1)
    assert other.p_value(baseline) == pytest.approx(ttest_ind([10, 20, 30], [25]).pvalue)
