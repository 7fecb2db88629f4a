"""Quicker linear layers for a search in float32 on a CPU."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from captioner.runtime import has_onednn

MIN_ROWS = 24  # Fewer cannot repay the packing.


class PackedWeights(TorchFunctionMode):
    """A matrix product first rearranges its weights, which at a search's few rows costs a third of the time or more.

    Inside this mode oneDNN does that once for each layer. The weights must not change while an instance is in use.
    """

    def __init__(self) -> None:
        super().__init__()
        self.packed: dict[Tensor, Tensor] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.linear and len(args[1]) > 1:  # A layer with one output has nothing to pack.
            func = self.linear
        return func(*args, **kwargs or {})

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight not in self.packed:
            self.packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight)
        return torch.ops.mkldnn._linear_pointwise(input, self.packed[weight], bias, "none", [], "")


def packed_weights(device: torch.device, rows: int) -> AbstractContextManager[object]:
    """`PackedWeights` where they help. The result can be entered any number of times."""
    helps = has_onednn(device, torch.float32) and not torch.is_autocast_enabled("cpu") and rows >= MIN_ROWS
    return PackedWeights() if helps else nullcontext()
