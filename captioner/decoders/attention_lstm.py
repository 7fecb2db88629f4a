"""Show, Attend and Tell (Xu et al. 2015): before each word, the LSTM chooses where in the image to look."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, validate_call
from torch import Tensor, nn

from captioner.decoders.cells import CellName, Nonlinearity
from captioner.decoders.contract import Decoder, Layers, Memory, Output, Packing, Rate, Size, State, widen
from captioner.decoders.dropout import Dropout
from captioner.decoders.hard_attention import HardAttention
from captioner.decoders.recurrent import Recurrent
from captioner.encoders.features import Features, FeatureShape


class AttentionLstmDecoder(Decoder):
    attends = True

    @validate_call
    def __init__(
        self,
        words: int,
        shape: FeatureShape,
        *,
        size: Size,
        embedding_size: Size,
        attention_size: Size,
        layers: Layers,
        cell: CellName,
        nonlinearity: Nonlinearity,
        attention: Literal["soft", "hard"],
        doubly_stochastic: NonNegativeFloat,
        dropout: Rate,
    ) -> None:
        super().__init__(words, embedding_size)
        self.annotate_cell = nn.Linear(shape.channels, embedding_size)
        self.annotate_whole = nn.Linear(shape.pooled, embedding_size, bias=False)
        self.recurrent = Recurrent(cell, 2 * embedding_size, size, layers, dropout, nonlinearity)
        self.first_state = nn.ModuleList(
            nn.Sequential(
                nn.Linear(embedding_size, embedding_size), nn.Tanh(), nn.Linear(embedding_size, size), nn.Tanh()
            )
            for _ in range(self.recurrent.state_tensors)
        )
        self.key = nn.Linear(embedding_size, attention_size)
        self.query = nn.Linear(size, attention_size, bias=False)
        self.energy = nn.Linear(attention_size, 1, bias=False)
        self.gate = nn.Linear(size, 1)
        self.output = nn.Linear(size + embedding_size, embedding_size)
        self.to_words = nn.Linear(embedding_size, embedding_size, bias=False)
        self.dropout = Dropout(dropout)
        self.hard = HardAttention() if attention == "hard" else None
        self.doubly_stochastic = doubly_stochastic

    def remember(self, features: Features) -> Memory:
        """The annotations a, one for each cell of the grid with the pooled vector added, and their keys W a."""
        whole = self.annotate_whole(self.dropout(features.pooled)).unsqueeze(1)
        annotations = self.dropout(self.annotate_cell(features.grid) + whole)  # (images, cells, embedding_size)
        return annotations, self.key(annotations)

    def start(self, memory: Memory, width: int) -> State:
        mean = memory[0].mean(1)
        return tuple(widen(network(mean), width) for network in self.first_state)

    def forward(self, tokens: Tensor, memory: Memory, state: State, real: Tensor | None = None) -> Output:
        annotations, keys = memory
        words = self.dropout(self.embedding(tokens))  # (images, width, time, embedding_size)
        draws = self.hard.choose_captions(tokens) if self.hard else None
        outputs, maps, choices = [], [], []
        for word in words.unbind(2):
            hidden = self.recurrent.top(state)  # (images, width, size)
            weights = self.attend(keys, hidden)
            maps.append(weights)
            if self.hard:
                weights, log_probability = self.hard(weights, draws)
                choices.append(log_probability)
            context = self.gate(hidden).sigmoid() * (weights @ annotations)  # z, scaled by a scalar gate
            _, state = self.recurrent(torch.cat([word, context], -1).unsqueeze(2), state)
            outputs.append(torch.cat([self.recurrent.top(state), context], -1))

        # The deep output: the previous word, the hidden state and the context, summed in embedding space.
        packing = Packing(tokens.shape, real)
        summed = packing.pack(words) + self.output(self.dropout(packing.pack(torch.stack(outputs, 2))))
        hidden = self.to_words(self.dropout(summed.tanh()))
        return Output(hidden, state, torch.stack(maps, 2), torch.stack(choices, 2) if choices else None)

    def attend(self, keys: Tensor, hidden: Tensor) -> Tensor:
        """How much to look at each cell: softmax(u · tanh(W a + W h)), as (images, width, cells)."""
        query = self.query(hidden).unsqueeze(2)  # (images, width, 1, attention_size)
        keys = keys.unsqueeze(1)  # (images, 1, cells, attention_size)
        return self.energy(torch.tanh(query + keys)).squeeze(-1).softmax(-1)

    def extra_loss(self, output: Output, is_real: Tensor, log_likelihood: Tensor) -> Tensor:
        assert output.attention is not None
        if self.hard:
            assert output.choices is not None
            return self.hard.loss(output.attention, output.choices, is_real, log_likelihood)
        # The doubly stochastic penalty: over a caption, each cell should get about one unit of attention.
        received = (output.attention * is_real.unsqueeze(-1)).sum(2)  # (images, width, cells)
        return self.doubly_stochastic * ((1 - received).square().sum(-1) * is_real[..., 0]).sum()
