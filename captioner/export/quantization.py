"""A traced encoder's convolutions in 8-bit integers.

Plain quantisation ruins CLIP's features, for two reasons that are mended here. A convolution's inputs are all positive,
so its weights' rounding errors add up to a shift, which its bias can undo (Nagel et al. 2019). And the first layers are
far more sensitive than the rest, so they stay in float; how many is found by trial.
"""

import copy
import tempfile
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_static
from torch import Tensor, nn

from captioner.encoders.encoder import Encoder
from captioner.errors import CaptionerError, Setting
from captioner.inference.on_onnx import open_session

LARGEST_WEIGHT = 64  # Seven bits. With eight, x86 processors without VNNI overflow their 16-bit sums.
TOLERATED_ERROR = 0.15  # The features' squared error, as a share of their variance between pictures.
INTEGER_OPERATORS = ["Conv", "Add", "Relu", "AveragePool", "MaxPool"]
TRIAL_PICTURES = 16
BATCH = 4


@torch.no_grad()
def quantize(traced: onnx.ModelProto, encoder: Encoder, pixels: Tensor) -> tuple[onnx.ModelProto, int]:
    """The graph with as many convolutions in integers as its features can bear, and how many are left in float."""
    shifts, trial = _rounding_shifts(encoder, pixels), pixels[:TRIAL_PICTURES]
    exact = [part.numpy() for part in encoder(trial)]

    @cache
    def quantized(first: int) -> onnx.ModelProto:
        return _quantize_from(first, traced, shifts, pixels)

    def is_accurate(first: int) -> bool:
        features = open_session(quantized(first).SerializeToString()).run(None, {"pixels": trial.numpy()})
        pairs = zip(features, exact, strict=True)
        return all(np.square(ours - true).mean() <= TOLERATED_ERROR * true.var(0).mean() for ours, true in pairs)

    nodes = traced.graph.node
    starts = _block_starts(nodes)
    if (found := bisect_left(starts, True, key=is_accurate)) == len(starts):
        raise CaptionerError(
            Setting("int8"), ": no layer keeps its accuracy on these pictures; name a folder of varied photos"
        )
    return quantized(starts[found]), sum(node.op_type == "Conv" for node in nodes[: starts[found]])


def _quantize_from(first: int, traced: onnx.ModelProto, shifts: dict[str, Tensor], pixels: Tensor) -> onnx.ModelProto:
    """In integers from that node to the last convolution."""
    traced = copy.deepcopy(traced)
    last = max(index for index, node in enumerate(traced.graph.node) if node.op_type == "Conv")
    nodes = traced.graph.node[first : last + 1]
    weights = {weight.name: weight for weight in traced.graph.initializer}
    for node in nodes:
        if node.op_type == "Conv" and len(node.input) == 3 and node.input[1] in shifts:
            bias = weights[node.input[2]]
            bias.raw_data = (numpy_helper.to_array(bias) - shifts[node.input[1]].numpy()).tobytes()

    batches = ({"pixels": batch.numpy()} for batch in pixels.split(BATCH))
    reader: Any = SimpleNamespace(get_next=lambda: next(batches, None))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "encoder.onnx")
        quantize_static(
            traced,
            file,
            reader,
            op_types_to_quantize=INTEGER_OPERATORS,
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},  # The batches' mean range: one outlier does not set the scale.
        )
        return onnx.load(file)


def _block_starts(nodes: Sequence[onnx.NodeProto]) -> list[int]:
    """The convolutions that no shortcut passes over.

    A change to integers anywhere else leaves a float convolution between integer ones, and ONNX Runtime then rounds
    its weights itself, badly.
    """
    last_use = {name: index for index, node in enumerate(nodes) for name in node.input}
    starts: list[int] = []
    needed_until = 0  # By the results of the nodes before the previous one.
    for index in range(1, len(nodes)):
        if nodes[index].op_type == "Conv" and needed_until < index:
            starts.append(index)
        if starts and nodes[index - 1].op_type != "Shape":
            needed_until = max(needed_until, *(last_use.get(name, 0) for name in nodes[index - 1].output))
    return starts


def _rounding_shifts(encoder: Encoder, pixels: Tensor) -> dict[str, Tensor]:
    """By the name of each convolution's weights: the mean error that rounding them adds to each output channel."""
    shifts: dict[str, list[Tensor]] = {}

    def note(name: str, conv: Any, inputs: Tensor) -> None:
        step = conv.weight.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-20) / LARGEST_WEIGHT
        error = (conv.weight / step).round() * step - conv.weight
        # A convolution is linear, so the mean input gives the mean error.
        shift = conv._conv_forward(inputs.mean(0, keepdim=True), error, None).mean((0, 2, 3))
        shifts.setdefault(f"{name}.weight", []).append(shift)

    hooks = [
        module.register_forward_pre_hook(lambda conv, inputs, name=name: note(name, conv, inputs[0]))
        for name, module in encoder.named_modules()
        if type(module) is nn.Conv2d
    ]
    for batch in pixels.split(4 * BATCH):
        encoder(batch)
    for hook in hooks:
        hook.remove()
    return {name: torch.stack(each).mean(0) for name, each in shifts.items()}
