"""A frozen ResNet on oneDNN's fused convolutions, which add the shortcut and apply the ReLU before they write."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from timm.layers.conv_bn_act import ConvNormAct
from timm.models import ByobNet, ResNet
from torch import Tensor, fx, nn

PICTURES_AT_ONCE = 16  # On a CPU a few at a time is fastest: their activations stay in the processor's cache.


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, example: Tensor, dtype: torch.dtype, *, relu: bool) -> None:
        """`example` is what the convolution reads when the picture is plain grey."""
        super().__init__()
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.activation, self.dtype = "relu" if relu else None, dtype
        if conv.in_channels == 3:  # Pixels are cheap to read in float32, and dear to round.
            dtype = torch.float32
        weight, shape = conv.weight.to(dtype), [PICTURES_AT_ONCE, *example.shape[1:]]
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry, shape)
        self.bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
        if dtype != torch.float32:
            # Half of the harm of rounding the weights is a shift of each channel's mean, which the bias can undo.
            lost = (conv.weight - weight).sum((2, 3)).unflatten(0, (conv.groups, -1))
            self.bias = self.bias + (lost * example.mean((0, 2, 3)).view(conv.groups, 1, -1)).sum(2).flatten()

    @torch.autocast("cpu", enabled=False)  # type: ignore[untyped-decorator]
    def forward(self, grid: Tensor, shortcut: Tensor | None = None) -> Tensor:
        grid = grid.to(self.weight.dtype, memory_format=torch.channels_last)
        convolve = torch.ops.mkldnn._convolution_pointwise
        if shortcut is None:
            result = convolve(grid, self.weight, self.bias, *self.geometry, self.activation or "none", [], "")
            return result.to(self.dtype)
        layer = (self.weight, self.bias.to(grid.dtype), *self.geometry)  # This kernel takes no float32 bias.
        return convolve.binary(grid, shortcut.to(grid.dtype), *layer, "add", None, self.activation, [], None)


class _Tracer(fx.Tracer):
    traced_func_name = "forward_features"

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        """A ResNet's blocks are opened, and so is the identity that a folded BatchNorm left, which then vanishes."""
        is_block = type(m).__module__ in (ResNet.__module__, ByobNet.__module__)
        return not (is_block or type(m) in (nn.Sequential, nn.Identity, ConvNormAct))


def can_fuse(network: nn.Module) -> bool:
    return type(network) in (ResNet, ByobNet)


def fuse(network: Any, size: int, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """A float32 network's `forward_features`, with each plain convolution fused with the sum and ReLU after it."""
    traced = fx.GraphModule(network, _Tracer().trace(network))
    run = fx.Interpreter(traced, garbage_collect_values=False)
    run.run(torch.zeros(1, 3, size, size))
    seen = run.env

    def module(node: fx.Node | None) -> nn.Module | None:
        return traced.get_submodule(str(node.target)) if node and node.op == "call_module" else None

    def only_reader(node: fx.Node) -> fx.Node | None:
        return next(iter(node.users)) if len(node.users) == 1 else None

    for node in list(traced.graph.nodes):
        conv = module(node)
        if type(conv) is not nn.Conv2d:
            continue
        chain, inputs = [node], node.all_input_nodes
        if (total := only_reader(node)) and total.target is operator.add and total.args[0] is node:
            chain.append(total)
            inputs.append(total.all_input_nodes[1])
        last = only_reader(chain[-1])
        relu = type(module(last)) is nn.ReLU
        if last and relu:
            chain.append(last)
        traced.add_module(name := f"fused_{node.name}", FusedConv(conv, seen[inputs[0]], dtype, relu=relu))
        with traced.graph.inserting_after(chain[-1]):
            fused = traced.graph.call_module(name, tuple(inputs))
        seen[fused] = seen[chain[-1]]
        chain[-1].replace_all_uses_with(fused)
        for old in reversed(chain):
            traced.graph.erase_node(old)
    traced.recompile()
    return traced.forward
