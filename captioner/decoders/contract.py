"""The contract that every decoder keeps.

`width` is an image's captions in training, its beams in search, and its samples in self-critical training. They all
share that image's memory, which is never repeated: a decoder folds `width` into its queries instead.
"""

from abc import ABC, abstractmethod
from typing import Annotated, NamedTuple

import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn import functional

from captioner.encoders.features import Features

Memory = tuple[Tensor, ...]  # each (images, ...)
State = tuple[Tensor, ...]  # each (images, width, ...)

Size = Annotated[int, Interval(ge=1, le=16384)]
Layers = Annotated[int, Interval(ge=1, le=48)]
Rate = Annotated[float, Interval(ge=0, lt=1)]


class Output(NamedTuple):
    hidden: Tensor  # (real tokens, size), ready for `logits`
    state: State
    attention: Tensor | None = None  # (images, width, time, cells)
    choices: Tensor | None = None  # (images, width, time): log-probabilities of what the decoder drew at random


class Packing(NamedTuple):
    """Moves between the padded layout and one row per real token, so that layers spend nothing on padding."""

    shape: torch.Size  # (images, width, time)
    real: Tensor | None = None  # Flat positions of the real tokens, and perhaps of some padding. None for all.

    def pack(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 2)
        return rows if self.real is None else rows.index_select(0, self.real)

    def unpack(self, rows: Tensor) -> Tensor:
        if self.real is not None:
            rows = rows.new_zeros(self.shape.numel(), *rows.shape[1:]).index_copy_(0, self.real, rows)
        return rows.unflatten(0, self.shape)


class WordEmbedding(nn.Embedding):
    """Word vectors, used both to read words and to score them: sharing them is a large gain on small data."""

    def __init__(self, words: int, size: int) -> None:
        super().__init__(words, size)
        self.bias = nn.Parameter(torch.zeros(words))

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)  # So that logits start near unit variance.

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) * self.embedding_dim**0.5


class Decoder(nn.Module, ABC):
    attends = False  # Whether its outputs have `attention`.

    def __init__(self, words: int, size: int) -> None:
        super().__init__()
        self.embedding = WordEmbedding(words, size)

    @abstractmethod
    def remember(self, features: Features) -> Memory:
        """The work that is done once per image."""

    @abstractmethod
    def start(self, memory: Memory, width: int) -> State:
        """The state before the start token."""

    @abstractmethod
    def forward(self, tokens: Tensor, memory: Memory, state: State, real: Tensor | None = None) -> Output:
        """Read `tokens`, (images, width, time): whole captions in training, and one step in search.

        `real` is as in `Packing`. Padding comes only at the end of a caption.
        """

    def logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.embedding.weight, self.embedding.bias)

    def extra_loss(self, output: Output, is_real: Tensor, log_likelihood: Tensor) -> Tensor | float:
        """What to add to the cross-entropy, summed over captions. Both tensors are (images, width, time)."""
        return 0.0


def widen(tensor: Tensor, width: int) -> Tensor:
    """(images, ...) to (images, width, ...), without a copy."""
    return tensor.unsqueeze(1).expand(-1, width, *tensor.shape[1:])
