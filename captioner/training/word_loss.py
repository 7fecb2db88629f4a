"""Cross-entropy over the vocabulary: the largest tensor of a step, so it is gone over as few times as can be."""

from typing import Any

import torch
from torch import Tensor

from captioner.text.vocabulary import PAD


def word_loss(logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The label-smoothed loss summed over tokens, and each target's log-likelihood, which carries no gradient.

    It equals `functional.cross_entropy(..., ignore_index=PAD, label_smoothing=smoothing, reduction="sum")`.
    logits: (tokens, words).
    """
    return _WordLoss.apply(logits, targets, smoothing)


class _WordLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        counts = ctx.counts = targets != PAD
        # The probabilities keep the logits' precision: the gradient is made of them, and is rounded to it anyway.
        probabilities, targets = logits.softmax(1), targets.unsqueeze(1)
        log_likelihood = probabilities.gather(1, targets).float().clamp_min(1e-37).log().squeeze(1) * counts
        # Two words' log-probabilities differ as their logits do, which gives the mean over all words.
        above_mean = logits.gather(1, targets).float().squeeze(1) - logits.sum(1) / logits.shape[1]
        ctx.probabilities, ctx.targets, ctx.smoothing = probabilities, targets, smoothing
        ctx.mark_non_differentiable(log_likelihood)
        return (smoothing * above_mean * counts - log_likelihood).sum(), log_likelihood

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        """The gradient is the predicted distribution minus the smoothed true one. It is built in place."""
        gradient = ctx.probabilities
        del ctx.probabilities
        at_target = gradient.gather(1, ctx.targets).float() - (1 - ctx.smoothing)
        gradient.scatter_(1, ctx.targets, at_target.to(gradient.dtype))
        scales = (scale * ctx.counts).to(gradient.dtype).unsqueeze(1)
        return gradient.sub_(ctx.smoothing / gradient.shape[1]).mul_(scales), None, None
