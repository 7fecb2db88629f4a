"""Turning gradients into weights: AdamW, its schedule, clipping and the moving average."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from captioner.model.model import Model
from captioner.training.config import Config


class Optimization:
    def __init__(self, model: Model, config: Config, total_steps: int) -> None:
        self.trainer, self.total_steps = config.trainer, total_steps
        decoder = list(model.decoder.parameters())
        encoder = [weight for weight in model.encoder.parameters() if weight.requires_grad]
        self.weights = decoder + encoder
        self.size = sum(weight.numel() for weight in self.weights)
        # (weights, peak learning rate, weight decay). Biases, norms and pretrained weights are not pulled to zero.
        self.groups = [
            ([weight for weight in decoder if weight.ndim > 1], self.trainer.learning_rate, self.trainer.weight_decay),
            ([weight for weight in decoder if weight.ndim <= 1], self.trainer.learning_rate, 0.0),
            (encoder, config.encoder.learning_rate, 0.0),
        ]
        self.adamw = torch.optim.AdamW([{"params": group[0]} for group in self.groups], betas=(0.9, 0.98), fused=True)
        self.average = [weight.detach().clone() for weight in self.weights] if self.trainer.average else []

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: up in a line, then down in a line."""
        warmup = min(self.trainer.warmup * self.total_steps, 2000)
        return min((step + 1) / (warmup + 1), (self.total_steps - step) / (self.total_steps - warmup), 1)

    @torch.no_grad()
    def step(self, step: int) -> Tensor:
        """Update the weights. Return the gradient's norm, left on the device."""
        # Set at every step, so that a resumed run's overrides win over what the checkpoint holds.
        for group, (_, peak, decay) in zip(self.adamw.param_groups, self.groups, strict=True):
            assert peak
            group.update(lr=peak * self.rate(step), weight_decay=decay)
        norm = nn.utils.clip_grad_norm_(self.weights, self.trainer.clip_norm)
        self.adamw.step()
        self.adamw.zero_grad()
        if self.average:  # It forgets faster at first, or the random start would linger.
            torch._foreach_lerp_(self.average, list(self.weights), 1 - min(self.trainer.average, step / (step + 9)))
        return norm

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the moving average in the weights' place for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state_dict(self) -> dict[str, Any]:
        return {"adamw": self.adamw.state_dict(), "average": self.average}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adamw.load_state_dict(state["adamw"])
        for own, saved in zip(self.average, state["average"], strict=True):
            own.copy_(saved)

    @torch.no_grad()
    def _swap(self) -> None:
        for average, weight in zip(self.average, self.weights, strict=False):
            kept = weight.clone()
            weight.copy_(average)  # Copied, not rebound: cuDNN keeps a recurrent layer's weights in one block.
            average.copy_(kept)
