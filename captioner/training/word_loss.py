"""Cross-entropy over the vocabulary: the largest tensor of a step, so it is gone over as few times as can be."""

from typing import Any

import torch
from torch import Tensor


def word_loss(logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The label-smoothed loss summed over tokens, and each target's log-likelihood, which carries no gradient.

    It equals `functional.cross_entropy(..., label_smoothing=smoothing, reduction="sum")`. logits: (tokens, words).
    """
    return _WordLoss.apply(logits, targets, smoothing)


class _WordLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        log_probabilities = logits.log_softmax(1, dtype=torch.float32)
        log_likelihood = log_probabilities.gather(1, targets.unsqueeze(1)).squeeze(1)
        loss = -(1 - smoothing) * log_likelihood.sum() - smoothing * log_probabilities.mean(1).sum()
        ctx.log_probabilities, ctx.targets, ctx.smoothing = log_probabilities, targets, smoothing
        ctx.mark_non_differentiable(log_likelihood)
        return loss, log_likelihood

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        """The gradient is the predicted distribution minus the smoothed true one. It is built in place."""
        gradient = ctx.log_probabilities.exp_()
        del ctx.log_probabilities
        torch.addcmul(-scale * ctx.smoothing / gradient.shape[1], gradient, scale, out=gradient)
        true_share = (-scale * (1 - ctx.smoothing)).expand(len(gradient), 1)
        return gradient.scatter_add_(1, ctx.targets.unsqueeze(1), true_share), None, None
