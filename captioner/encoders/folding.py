"""Rewriting a frozen CNN so that it gives the same result with less arithmetic."""

from collections import Counter

import torch
from timm.layers.attention_pool2d import AttentionPool2d
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


def fold_batch_norms(network: nn.Module, pairs: list[tuple[nn.Conv2d, str]]) -> None:
    """Merge each BatchNorm's scale and shift into the convolution before it."""
    for conv, name in pairs:
        norm = network.get_submodule(name)
        assert isinstance(norm, nn.BatchNorm2d) and norm.running_mean is not None and norm.running_var is not None
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        network.set_submodule(name, getattr(norm, "act", nn.Identity()))  # timm keeps the activation in the norm.


def foldable_pairs(network: nn.Module, pixels: Tensor) -> list[tuple[nn.Conv2d, str]]:
    """Each plain convolution whose output goes to a BatchNorm and nowhere else, with that BatchNorm's name.

    They are read off the autograd graph of one pass, which works for any architecture.
    """
    made_by: dict[object, nn.Conv2d] = {}
    read_by: dict[object, str] = {}
    hooks = []
    for name, module in network.named_modules():
        if type(module) is nn.Conv2d:  # Subclasses may renormalise their weights.
            hooks.append(module.register_forward_hook(lambda conv, _, out: made_by.update({out.grad_fn: conv})))
        elif isinstance(module, nn.BatchNorm2d):
            hooks.append(module.register_forward_pre_hook(lambda _, x, n=name: read_by.update({x[0].grad_fn: n})))
    with torch.enable_grad():
        unvisited = [network.forward_features(pixels.requires_grad_()).grad_fn]  # type: ignore[operator]
    for hook in hooks:
        hook.remove()

    readers: Counter[object] = Counter()
    while unvisited:
        for node, _ in unvisited.pop().next_functions:
            readers[node] += 1
            if node is not None and readers[node] == 1:
                unvisited.append(node)
    return [(conv, read_by[node]) for node, conv in made_by.items() if node in read_by and readers[node] == 1]


def attention_pool(head: AttentionPool2d, grid: Tensor) -> Tensor:
    """CLIP's pooling head, for the one query whose answer is kept: an eighth of the whole encoder's work saved.

    With a single query, the key weights can be applied to it and the value weights after the sum over cells.
    """
    assert head.q is not None and head.k is not None and head.v is not None
    heads = head.num_heads
    cells = torch.cat([grid.mean(1, keepdim=True), grid], 1) + head.pos_embed  # (images, 1 + cells, channels)
    query = head.q(cells[:, 0]).unflatten(1, (heads, -1)) * head.scale  # (images, heads, size)
    keys, values = (layer.weight.unflatten(0, (heads, -1)) for layer in (head.k, head.v))  # (heads, size, channels)
    probe = (query.transpose(0, 1) @ keys).transpose(0, 1)  # (images, heads, channels)
    mixed = (probe @ cells.mT).softmax(-1) @ cells  # The key bias cancels in the softmax.
    answers = (values @ mixed.permute(1, 2, 0)).permute(2, 0, 1)  # (images, heads, size)
    return head.proj(answers.flatten(1) + head.v.bias)
