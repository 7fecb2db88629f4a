"""One or more decoders in the middle of their captions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from captioner.decoders.contract import Decoder, Memory, State, next_word_logits
from captioner.decoders.grounding import Grounded


class Stepper:
    """Several decoders make an ensemble: their probabilities are averaged."""

    attention: Tensor  # Of the last step: (images, width, time, cells), from the first decoder that has any.

    def __init__(
        self,
        decoders: Sequence[Decoder],
        memories: Sequence[Memory],
        width: int = 1,
        states: Sequence[State] = (),
        cells: int = 1,
    ) -> None:
        """`cells` is how many of the first cells' attention to keep."""
        self.decoders, self.memories, self.cells = decoders, list(memories), cells
        self.states = list(states) or [one.start(memory, width) for one, memory in zip(decoders, memories, strict=True)]
        self.images, self.device = memories[0][0].shape[0], memories[0][0].device

    def step(self, tokens: Tensor) -> Tensor:
        """Read tokens, (images, width, time). Return the log-probabilities of the next, (images, width, words)."""
        each, maps = [], []
        for index, decoder in enumerate(self.decoders):
            output = decoder(tokens, self.memories[index], self.states[index])
            self.states[index] = output.state
            maps += [] if output.attention is None else [output.attention[..., : self.cells].float()]
            last = next_word_logits(decoder, output).unflatten(0, tokens.shape)[:, :, -1]
            each.append(last.log_softmax(-1, dtype=torch.float32))
        self.attention = maps[0] if maps else torch.zeros(*tokens.shape, self.cells, device=self.device)
        return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - math.log(len(each))

    def matched_words(self) -> tuple[Tensor, Tensor]:
        """The words that match each picture best and their matches, each (images, few). Without grounding, zeros."""
        if isinstance(first := self.decoders[0], Grounded):
            return first.matched_words(self.memories[0])
        zeros = torch.zeros(self.images, 1, device=self.device)
        return zeros.long(), zeros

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
