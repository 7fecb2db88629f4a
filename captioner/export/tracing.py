"""The three parts of a beam search, each traced to an ONNX graph from the code that trains and decodes.

A loop's shapes grow with its captions, which torch cannot export whole; `assembly` puts the loop around the step.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from captioner.decoders.contract import Memory, State
from captioner.decoding.search import Hypotheses, Rules, advance, begin, extend_best, rank
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.model.model import Model

OPSET = 20


class Graphs(NamedTuple):
    """Graphs whose inputs and outputs match by name. An output's name is `new_` and that of the input that it feeds."""

    encode: onnx.ModelProto
    start: onnx.ModelProto
    step: onnx.ModelProto
    finish: onnx.ModelProto


class Stage(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.decoder, self.standardizer = model.decoder, model.standardizer  # So that torch finds their weights.


class Start(Stage):
    def forward(self, grid: Tensor, pooled: Tensor) -> tuple[Hypotheses, State, Memory]:
        memory = self.model.remember(Features(grid, pooled).rounded())
        stepper = Stepper([self.decoder], [memory])
        return begin(stepper), stepper.states[0], memory


class Step(Stage):
    def forward(
        self,
        beams: Sequence[Tensor],
        state: State,
        memory: Memory,
        beam: Tensor,
        min_length: Tensor,
        max_length: Tensor,
    ) -> tuple[Tensor, Hypotheses, State]:
        before = Hypotheses(*beams)
        stepper = Stepper([self.decoder], [memory], states=[state])
        log_probabilities = stepper.step(before.tokens[:, :, -1:])
        extend = partial(extend_best, width=beam.shape[0])
        after = advance(stepper, before, log_probabilities, Rules(min_length, max_length), extend)
        return ~after.finished().flatten().all(), after, stepper.states[0]


class Finish(nn.Module):
    def forward(self, beams: Sequence[Tensor], length_penalty: Tensor) -> tuple[Tensor, Tensor]:
        tokens, log_probability = beams
        return rank(Hypotheses(tokens[:, :, 1:], log_probability), length_penalty)


@torch.no_grad()
def trace(model: Model) -> Graphs:
    """The encoder must be folded, and all of the model on the CPU."""
    size = model.encoder.spec.preprocessing.size
    pixels = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    features = model.encoder(pixels)
    beams, state, memory = Start(model)(*features)
    limits = (torch.zeros(3), torch.tensor(1), torch.tensor(9))
    for _ in range(4):  # torch takes a size of 0 or 1 to be fixed, so the step is traced in mid-caption.
        _, beams, state = Step(model)(beams, state, memory, *limits)
    _, _, later = Step(model)(beams, state, memory, torch.zeros(2), *limits[1:])

    images = {0: Dim.DYNAMIC}
    beams_free = (dict.fromkeys(range(3), Dim.DYNAMIC), dict.fromkeys(range(2), Dim.DYNAMIC))
    state_free = tuple(
        images | {axis: Dim.DYNAMIC for axis in range(now.ndim) if now.shape[axis] != then.shape[axis]}
        for now, then in zip(state, later, strict=True)
    )
    carried = ["beams", "log_probability", *(f"state_{index}" for index in range(len(state)))]
    fixed = [f"memory_{index}" for index in range(len(memory))]
    return Graphs(
        _export(model.encoder, (pixels,), (images,), ["pixels"], ["grid", "pooled"]),
        _export(Start(model), features, (images, images), ["grid", "pooled"], [*carried, *fixed]),
        _export(
            Step(model),
            (tuple(beams), state, memory, *limits),
            (beams_free, state_free, (images,) * len(memory), images, None, None),
            [*carried, *fixed, "places", "min_length", "max_length"],
            ["going", *carried],
        ),
        _export(
            Finish(),
            (tuple(beams), torch.tensor(0.5)),
            (beams_free, None),
            [*carried[:2], "length_penalty"],
            ["tokens", "log_scores"],
        ),
    )


def _export(
    module: nn.Module, example: tuple[Any, ...], free_axes: tuple[Any, ...], inputs: list[str], outputs: list[str]
) -> onnx.ModelProto:
    program = torch.onnx.export(
        module.eval(),
        tuple(example),
        dynamic_shapes=free_axes,
        input_names=inputs,
        output_names=[f"new_{name}" for name in outputs],
        opset_version=OPSET,
        verbose=False,
    )
    assert program
    return program.model_proto
