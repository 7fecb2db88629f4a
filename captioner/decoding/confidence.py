"""The chance that a caption names the right subject. Nothing here imports torch.

No one signal tells it well, so a logistic regression weighs several. It is fitted on validation pictures whose
subjects are known.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

FEWEST_OF_EACH = 20  # Right captions and wrong ones, for a fit.
RIDGE = 2.0


def signals(
    tokens: Sequence[int], log_probabilities: Sequence[float], matches: Mapping[int, float]
) -> tuple[float, ...]:
    """`matches` has the words that match the picture best, best first. The caption's best one is its subject."""
    values = list(matches.values())
    best, worst = values[0], values[-1]
    said = [(matches[token], sure) for token, sure in zip(tokens, log_probabilities, strict=True) if token in matches]
    least = min(log_probabilities, default=0.0)
    subject_match, subject_log_probability = max(said, default=(worst, least))
    weight_of_all = sum(math.exp(match - best) for match in values)
    return (
        sum(log_probabilities) / max(len(log_probabilities), 1),
        max(least, -10),
        max(subject_log_probability, -10),
        max(said[0][1] if said else least, -10),
        subject_match - best,
        subject_match - worst,
        best,
        math.log(weight_of_all),
        sum(math.exp(match - best) for match, _ in said) / weight_of_all,
    )


def confidence(signals: Sequence[float], calibration: Sequence[float] | None) -> float:
    """Without a calibration, the geometric mean of the tokens' probabilities."""
    if calibration is None:
        return math.exp(signals[0])
    return float(_sigmoid(np.dot([*signals, 1], calibration)))


def calibrate(signals: Sequence[Sequence[float]], is_right: Sequence[bool]) -> tuple[float, ...] | None:
    """The regression's weights, its constant last, by Newton's method. None if there is too little to go on."""
    if min(sum(is_right), len(is_right) - sum(is_right)) < FEWEST_OF_EACH:
        return None
    mean, spread = np.mean(signals, 0), np.std(signals, 0) + 1e-6
    inputs = np.column_stack([(signals - mean) / spread, np.ones(len(signals))])
    weights, ridge = np.zeros(inputs.shape[1]), np.diag([RIDGE] * len(mean) + [0])
    for _ in range(20):
        chances = _sigmoid(inputs @ weights)
        gradient = inputs.T @ (chances - is_right) + ridge @ weights
        weights -= np.linalg.solve(inputs.T * (chances * (1 - chances)) @ inputs + ridge, gradient)
    slopes = weights[:-1] / spread
    return (*slopes.tolist(), float(weights[-1] - slopes @ mean))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2
