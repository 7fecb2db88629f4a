"""The contract that every decoder keeps.

Tokens come as a tensor of (images, width, time):

- `images` counts the pictures in the batch.
- `width` counts the captions that are being read for each picture: its references in training, its beams in search,
  or its samples in self-critical training. They all share that picture's features, which are never copied for them.
- `time` counts the tokens of each caption: all of them in training, and one in a step of search.

Captions differ in length, so the shorter ones end in padding. `real` lists the positions that hold real tokens, and
`Packing` uses it to spare the layers from computing anything for the rest.
"""

from abc import ABC, abstractmethod
from typing import Annotated, NamedTuple

import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn import functional

from captioner.encoders.features import Features

Memory = tuple[Tensor, ...]  # What a decoder keeps about each picture. Each tensor is (images, ...).
State = tuple[Tensor, ...]  # What it keeps about each caption so far. Each tensor is (images, width, ...).

Size = Annotated[int, Interval(ge=1, le=16384)]
Layers = Annotated[int, Interval(ge=1, le=48)]
Rate = Annotated[float, Interval(ge=0, lt=1)]


class Output(NamedTuple):
    hidden: Tensor  # (real tokens, size), from which `logits` scores the next word
    state: State
    attention: Tensor | None = None  # (images, width, time, cells)
    choices: Tensor | None = None  # (images, width, time): log-probabilities of what the decoder drew at random
    bonus: tuple[Tensor, Tensor] | None = None  # A few words and what to add to their logits, each (real tokens, few)


class Packing(NamedTuple):
    """Moves between the padded layout, (images, width, time, ...), and one row for each real token.

    For the two captions [a, dog, runs] and [cats, PAD, PAD], `real` is [0, 1, 2, 3]: `pack` gives the four rows of a,
    dog, runs and cats, and `unpack` puts four rows back in their places, with zeros for the padding.
    """

    shape: torch.Size  # (images, width, time)
    real: Tensor | None = None  # Positions in the flattened layout. It may include some padding. None means all.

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
        """The work that is done once for each picture."""

    @abstractmethod
    def start(self, memory: Memory, width: int) -> State:
        """The state before the start token."""

    @abstractmethod
    def forward(self, tokens: Tensor, memory: Memory, state: State, real: Tensor | None = None) -> Output:
        """Read `tokens`, (images, width, time), going on from `state`."""

    def logits(self, hidden: Tensor) -> Tensor:
        """Each word's score as the next one, (real tokens, words)."""
        return functional.linear(hidden, self.embedding.weight, self.embedding.bias)

    def extra_loss(self, output: Output, is_real: Tensor, log_likelihood: Tensor) -> Tensor | float:
        """What to add to the cross-entropy, summed over captions. Both tensors are (images, width, time)."""
        return 0.0


def next_word_logits(decoder: Decoder, output: Output) -> Tensor:
    """The decoder's logits, with any bonus that grounding gives."""
    logits = decoder.logits(output.hidden)
    if output.bonus is None:
        return logits
    words, amounts = output.bonus
    return logits.scatter_add_(1, words, amounts.to(logits.dtype))


def widen(tensor: Tensor, width: int) -> Tensor:
    """(images, ...) to (images, width, ...), without a copy."""
    return tensor.unsqueeze(1).expand(-1, width, *tensor.shape[1:])
