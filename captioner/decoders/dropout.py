"""Dropout that is quick on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """torch's CPU dropout draws a number for each value, on one thread. This gets four values from each draw."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        bits = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        uniform = bits.view(torch.int16)[: input.numel()].view(input.shape)
        keep = uniform >= int(self.p * 2**16) - 2**15
        return input * keep.view(torch.uint8).to(input.dtype).mul_(1 / (1 - self.p))
