"""Quicker linear layers for search on a CPU in float32."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

MIN_ROWS = 24  # Fewer cannot repay the packing.


class PackedWeights(TorchFunctionMode):
    """A matrix product first rearranges its weights, which at a search's few rows costs a third of the time.

    Inside this mode oneDNN does that once for each layer. The weights must not change while an instance is in use.
    """

    def __init__(self) -> None:
        super().__init__()
        self.packed: dict[Tensor, Tensor] = {}

    @staticmethod
    def suits(device: torch.device, rows: int) -> bool:
        on_x86 = device.type == "cpu" and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
        return on_x86 and rows >= MIN_ROWS and not (torch.is_autocast_enabled("cpu") or torch.is_grad_enabled())

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is not functional.linear or len(args) != 3 or len(args[1]) == 1:
            return func(*args, **kwargs or {})
        inputs, weight, bias = args
        if weight not in self.packed:
            self.packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight)
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed[weight], bias, "none", [], "")
