"""One or more decoders in the middle of their captions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from captioner.decoders.contract import Decoder, Memory, State


class Stepper:
    """Several decoders make an ensemble: their probabilities are averaged."""

    def __init__(
        self, decoders: Sequence[Decoder], memories: Sequence[Memory], width: int = 1, states: Sequence[State] = ()
    ) -> None:
        self.decoders, self.memories = decoders, list(memories)
        self.states = list(states) or [one.start(memory, width) for one, memory in zip(decoders, memories, strict=True)]
        self.images, self.device = memories[0][0].shape[0], memories[0][0].device
        self.attention: Tensor | None = None  # Of the last step, from the first decoder that has any.

    def step(self, tokens: Tensor) -> Tensor:
        """Read tokens, (images, width, time). Return the log-probabilities of the next, (images, width, words)."""
        each = []
        self.attention = None
        for index, decoder in enumerate(self.decoders):
            output = decoder(tokens, self.memories[index], self.states[index])
            self.states[index] = output.state
            self.attention = output.attention if self.attention is None else self.attention
            last = output.hidden.unflatten(0, tokens.shape)[:, :, -1]
            each.append(decoder.logits(last).log_softmax(-1, dtype=torch.float32))
        return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - math.log(len(each))

    def follow(self, origins: Tensor) -> None:
        """Give each new beam the state of the beam that it grew from. origins: (images, new width)."""
        self.states = [tuple(gather_beams(part, origins) for part in state) for state in self.states]

    def keep(self, images: Tensor) -> None:
        """Drop all but these images."""
        self.memories = [tuple(part.index_select(0, images) for part in memory) for memory in self.memories]
        self.states = [tuple(part.index_select(0, images) for part in state) for state in self.states]


def gather_beams(tensor: Tensor, origins: Tensor) -> Tensor:
    """(images, width, ...) to (images, new width, ...), by whole rows: far quicker than `gather`."""
    offsets = torch.arange(origins.shape[0], device=origins.device).unsqueeze(1) * tensor.shape[1]
    return tensor.flatten(0, 1).index_select(0, (origins + offsets).flatten()).unflatten(0, origins.shape)
