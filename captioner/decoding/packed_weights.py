"""Quicker linear layers for search on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from captioner.runtime import has_onednn

MIN_FLOAT32_ROWS = 24  # Fewer cannot repay the packing. In bfloat16 one row does.


class PackedWeights(TorchFunctionMode):
    """A matrix product first rearranges its weights, which at a search's few rows costs a third of the time or more.

    Inside this mode oneDNN does that once for each layer. The weights must not change while an instance is in use.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        self.packed: dict[Tensor, tuple[Tensor, Tensor | None]] = {}

    def suits(self, device: torch.device, rows: int) -> bool:
        return has_onednn(device, self.dtype) and (self.dtype == torch.bfloat16 or rows >= MIN_FLOAT32_ROWS)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.linear and len(args[1]) > 1:  # A layer with one output has nothing to pack.
            func = self.linear
        elif func is torch.lstm_cell:
            func = self.lstm_cell
        return func(*args, **kwargs or {})

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight not in self.packed:
            packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(self.dtype))
            self.packed[weight] = packed, None if bias is None else bias.to(self.dtype)
        return torch.ops.mkldnn._linear_pointwise(inputs.to(self.dtype), *self.packed[weight], "none", [], "")

    def lstm_cell(self, inputs: Tensor, state: Sequence[Tensor], *weights: Tensor) -> tuple[Tensor, Tensor]:
        """torch's own makes its two products out of this mode's sight."""
        h, c = state
        i, f, g, o = self.linear(inputs, *weights[::2]).add_(self.linear(h, *weights[1::2])).chunk(4, -1)
        c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
        return o.sigmoid() * c.tanh(), c
