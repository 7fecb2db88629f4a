"""Turning gradients into weights: the optimisers, their schedule, clipping and the moving average."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from timm.scheduler.poly_lr import PolyLRScheduler
from timm.utils.model_ema import ModelEmaV3
from torch import Tensor, nn

from captioner.model.model import Model
from captioner.training.config import Config

MOST_WARMUP_STEPS = 2000
MUON_SIDES = range(64, 1024)  # Of a matrix's shorter side. Muon's cost grows with its square.


class Optimization:
    def __init__(self, model: Model, config: Config, total_steps: int) -> None:
        self.config, self.total_steps = config, total_steps
        decoder = list(model.decoder.parameters())
        encoder = [weight for weight in model.encoder.parameters() if weight.requires_grad]
        self.weights = nn.ParameterList(decoder + encoder)
        self.size = sum(weight.numel() for weight in self.weights)

        linear = (module.weight for module in model.decoder.modules() if isinstance(module, nn.Linear))
        for_muon = [weight for weight in linear if config.trainer.muon and min(weight.shape) in MUON_SIDES]
        rest = [weight for weight in decoder if all(weight is not other for other in for_muon)]
        groups = ([w for w in rest if w.ndim > 1], [w for w in rest if w.ndim <= 1], encoder)
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            "adamw": torch.optim.AdamW([{"params": group} for group in groups], betas=(0.9, 0.98), fused=True)
        }
        if for_muon:  # Scaled so that it takes AdamW's learning rate.
            self.optimizers["muon"] = torch.optim.Muon(for_muon, adjust_lr_fn="match_rms_adamw")
        self.schedules = self._apply_settings()
        # The decay is step / (step + 9) at first, or the random start would linger.
        self.average = ModelEmaV3(self.weights, config.trainer.average, use_warmup=True, warmup_gamma=9, warmup_power=1)

    @torch.no_grad()
    def step(self, step: int) -> Tensor:
        """Update the weights. Return the gradient's norm, left on the device."""
        norm = nn.utils.clip_grad_norm_(self.weights, self.config.trainer.clip_norm)
        for optimizer, schedule in zip(self.optimizers.values(), self.schedules, strict=True):
            schedule.step_update(step)
            optimizer.step()
            optimizer.zero_grad()
        self.average.update(self.weights, step + 1)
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
        average = [weight.detach() for weight in self.average.module.parameters()]
        return {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()} | {"average": average}

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state[name])
        self.schedules = self._apply_settings()  # A resumed run's overrides win over what the checkpoint holds.
        for own, saved in zip(self.average.module.parameters(), state["average"] or self.weights, strict=True):
            own.copy_(saved)

    def _apply_settings(self) -> list[PolyLRScheduler]:
        """The rate rises in a line and then falls in a line, from 0 to 1 and back, times each group's `lr_scale`."""
        trainer = self.config.trainer
        decayed = {"lr_scale": trainer.learning_rate, "weight_decay": trainer.weight_decay}
        # Biases, norms and pretrained weights are not pulled to zero.
        plain = {"lr_scale": trainer.learning_rate, "weight_decay": 0.0}
        settings = (decayed, plain, plain | {"lr_scale": self.config.encoder.learning_rate}, decayed)
        groups = (group for optimizer in self.optimizers.values() for group in optimizer.param_groups)
        for group, own in zip(groups, settings, strict=False):
            group.update(own, lr=1.0, initial_lr=1.0)
        warmup: Any = min(trainer.warmup * self.total_steps, MOST_WARMUP_STEPS)
        rise: dict[str, Any] = {"warmup_t": warmup, "warmup_lr_init": 1 / (warmup + 1), "warmup_prefix": True}
        return [
            PolyLRScheduler(optimizer, self.total_steps - warmup, power=1, t_in_epochs=False, **rise)
            for optimizer in self.optimizers.values()
        ]

    @torch.no_grad()
    def _swap(self) -> None:
        for average, weight in zip(self.average.module.parameters(), self.weights, strict=True):
            kept = weight.clone()
            weight.copy_(average)
            average.copy_(kept)
