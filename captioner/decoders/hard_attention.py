"""Hard attention (Xu et al. 2015, section 4.1): look at one cell, and learn which by REINFORCE."""

import torch
from torch import Tensor, nn

REINFORCE_WEIGHT = 0.1
ENTROPY_WEIGHT = 0.002
BASELINE_DECAY = 0.9
EXPECTATION_RATE = 0.5


class HardAttention(nn.Module):
    baseline: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("baseline", torch.zeros(()))  # The moving average of a caption's log-likelihood.

    def choose_captions(self, tokens: Tensor) -> Tensor:
        """Which captions draw their cells, (images, width). The others use the expectation, to lower the variance."""
        return torch.rand(tokens.shape[:2], device=tokens.device) >= EXPECTATION_RATE

    def forward(self, weights: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The weights to use, (images, width, cells), and the log-probability of each draw, (images, width).

        Outside training it takes the likeliest cell, so that a picture always gets the same caption.
        """
        # The largest of the weights, each divided by exponential noise, is a draw from them.
        odds = weights / torch.empty_like(weights).exponential_() if self.training else weights
        cell = odds.argmax(-1, keepdim=True)
        one_hot = torch.zeros_like(weights).scatter_(-1, cell, 1.0)
        log_probability = weights.gather(-1, cell).squeeze(-1).log()
        if not self.training:
            # The value is the one-hot vector. The gradient goes to the weights, so self-critical training reaches them.
            return one_hot + (weights - weights.detach()), log_probability
        return torch.where(draws.unsqueeze(-1), one_hot, weights), log_probability * draws

    def loss(self, attention: Tensor, choices: Tensor, is_real: Tensor, log_likelihood: Tensor) -> Tensor:
        """A sum whose gradient makes draws likelier when their caption's likelihood beat the baseline."""
        reward = (log_likelihood.detach() * is_real).sum(-1)  # (images, width)
        reinforce = ((reward - self.baseline) * (choices * is_real).sum(-1)).sum()
        entropy = -((attention * attention.clamp_min(1e-12).log()).sum(-1) * is_real).sum()
        # Updated after its use: a baseline that had seen these draws would bias the estimate.
        self.baseline.lerp_(reward.sum() / is_real[..., 0].sum(), 1 - BASELINE_DECAY)
        return -REINFORCE_WEIGHT * reinforce - ENTROPY_WEIGHT * entropy
