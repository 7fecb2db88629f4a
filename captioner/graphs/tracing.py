"""The three parts of a beam search, each traced to an ONNX graph from the code that trains and decodes.

A loop's shapes grow with its captions, which torch cannot export whole; `assembly` puts the loop around the step.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from captioner.decoders.contract import Memory, State
from captioner.decoding.captions import Found
from captioner.decoding.decode import attention_grid
from captioner.decoding.rules import Limits, TokenKinds
from captioner.decoding.search import Hypotheses, advance, begin, extend_best, rank
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.encoders.graph import trace_module
from captioner.model.model import Model
from captioner.text.vocabulary import MASK, START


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
        self.narrowing = model.encoder.narrowing
        self.kinds = TokenKinds.of(model.language, torch.device("cpu"))
        self.cells = math.prod(attention_grid([model]) or ())


class Start(Stage):
    def forward(
        self, grid: Tensor, pooled: Tensor, opening: Tensor
    ) -> tuple[Hypotheses, State, Memory, tuple[Tensor, Tensor]]:
        memory = self.model.remember(Features(grid, pooled).narrowed(self.narrowing).rounded())
        stepper = Stepper([self.decoder], [memory], cells=self.cells)
        return begin(stepper, opening[:1]), stepper.states[0], memory, stepper.matched_words()


class Step(Stage):
    def forward(
        self, beams: Sequence[Tensor], state: State, memory: Memory, places: Tensor, limits: Sequence[Tensor]
    ) -> tuple[Tensor, Hypotheses, State]:
        """`places` is as long as the beam is wide."""
        before = Hypotheses(*beams)
        stepper = Stepper([self.decoder], [memory], states=[state], cells=self.cells)
        log_probabilities = stepper.step(before.tokens[:, :, -1:])
        extend = partial(extend_best, width=places.shape[0])
        after = advance(stepper, before, log_probabilities, self.kinds, Limits(*limits), extend)
        return ~after.finished().flatten().all(), after, stepper.states[0]


class Finish(nn.Module):
    def forward(self, beams: Sequence[Tensor], opening: Tensor, length_penalty: Tensor) -> Hypotheses:
        return rank(Hypotheses(*beams), opening, length_penalty)


@torch.no_grad()
def trace(model: Model, encode: onnx.ModelProto) -> Graphs:
    """`encode` is the encoder's graph. The decoder must be frozen, and on the CPU."""
    shape = model.encoder.unnarrowed().spec.shape
    features = Features(torch.ones(2, shape.cells, shape.channels), torch.ones(2, shape.pooled))
    # torch takes a size of 0 or 1 to be fixed, so the step is traced in mid-caption, and with a prefix.
    opening, places = torch.tensor([START, MASK]), torch.zeros(3)
    limits = (opening, torch.tensor(1), torch.tensor(9), torch.tensor(2))
    beams, state, memory, _ = Start(model)(*features, opening)
    for _ in range(4):
        _, beams, state = Step(model)(beams, state, memory, places, limits)
    _, _, later = Step(model)(beams, state, memory, places[:2], limits)

    first = {0: Dim.DYNAMIC}
    beams_free = tuple(dict.fromkeys(range(min(part.ndim, 3)), Dim.DYNAMIC) for part in beams)
    state_free = tuple(
        first | {axis: Dim.DYNAMIC for axis in range(now.ndim) if now.shape[axis] != then.shape[axis]}
        for now, then in zip(state, later, strict=True)
    )
    of_beams = [f"beam_{name}" for name in Hypotheses._fields]
    carried = [*of_beams, *(f"state_{index}" for index in range(len(state)))]
    fixed = [f"memory_{index}" for index in range(len(memory))]
    return Graphs(
        encode,
        trace_module(
            Start(model),
            (*features, opening),
            (first, first, first),
            ["grid", "pooled", "opening"],
            [*carried, *fixed, *Found._fields[len(beams) :]],
        ),
        trace_module(
            Step(model),
            (tuple(beams), state, memory, places, limits),
            (beams_free, state_free, (first,) * len(memory), first, (first, None, None, None)),
            [*carried, *fixed, "places", *Limits._fields],
            ["going", *carried],
        ),
        trace_module(
            Finish(),
            (tuple(beams), opening, torch.tensor(0.5)),
            (beams_free, first, None),
            [*of_beams, "opening", "length_penalty"],
            [*Found._fields[: len(beams)]],
        ),
    )
