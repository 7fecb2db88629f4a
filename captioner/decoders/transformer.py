"""A pre-norm Transformer decoder (Vaswani et al. 2017): each word attends to the words before it, then to the image."""

from typing import Annotated, Literal

import torch
from annotated_types import Interval
from pydantic import validate_call
from torch import Tensor, nn

from captioner.decoders.contract import Decoder, Layers, Memory, Output, Packing, Rate, Size, State
from captioner.decoders.dropout import Dropout
from captioner.encoders.features import Features, FeatureShape
from captioner.text.vocabulary import MAX_CAPTION_TOKENS

POOLED_SLOTS = 4  # The pooled vector is wider than the model, so it gets several places beside the grid.


class TransformerDecoder(Decoder):
    attends = True
    positions: Tensor

    @validate_call
    def __init__(
        self,
        words: int,
        shape: FeatureShape,
        *,
        size: Size,
        feed_forward: Size,
        heads: Size,
        layers: Layers,
        grid_layers: Annotated[int, Interval(ge=0, le=48)],
        positions: Literal["sinusoidal", "learned"],
        dropout: Rate,
    ) -> None:
        super().__init__(words, size)
        if size % heads:
            raise ValueError(f"size={size} must be a multiple of decoder.heads={heads}")
        self.heads = heads
        self.project_cell = nn.Linear(shape.channels, size)
        self.project_pooled = nn.Linear(shape.pooled, POOLED_SLOTS * size)
        self.places = nn.Parameter(0.1 * torch.randn(POOLED_SLOTS + shape.cells, size))
        self.grid_layers = nn.ModuleList(
            nn.TransformerEncoderLayer(size, heads, feed_forward, dropout, batch_first=True, norm_first=True)
            for _ in range(grid_layers)
        )
        self.memory_norm = nn.LayerNorm(size)
        if positions == "learned":
            self.positions = nn.Parameter(0.1 * torch.randn(MAX_CAPTION_TOKENS + 1, size))
        else:
            self.register_buffer("positions", sinusoids(MAX_CAPTION_TOKENS + 1, size))
        self.layers = nn.ModuleList(Layer(size, feed_forward, heads, dropout) for _ in range(layers))
        self.keys_and_values = nn.Linear(size, layers * 2 * size)
        self.norm = nn.LayerNorm(size)
        # Word vectors both enter and score the residual stream, so a new model would predict the word just read, with
        # great confidence. Opposite signs on half of the dimensions cancel that.
        nn.init.constant_(self.norm.weight[::2], -1)
        self.dropout = Dropout(dropout)

    def remember(self, features: Features) -> Memory:
        """Every layer's keys and values for the image, each (images, heads, slots, head size)."""
        pooled = self.project_pooled(self.dropout(features.pooled)).unflatten(1, (POOLED_SLOTS, -1))
        slots = torch.cat([pooled, self.project_cell(features.grid)], 1) + self.places
        for layer in self.grid_layers:
            slots = layer(slots)
        projected = self.keys_and_values(self.dropout(self.memory_norm(slots)))
        return (
            projected.unflatten(2, (2 * len(self.layers), self.heads, -1)).permute(2, 0, 3, 1, 4).contiguous().unbind()
        )

    def start(self, memory: Memory, width: int) -> State:
        """Every layer's keys and values for the words so far, each (images, width, heads, time, head size)."""
        images, heads, _, head_size = memory[0].shape
        return (memory[0].new_empty(images, width, heads, 0, head_size),) * len(memory)

    def forward(self, tokens: Tensor, memory: Memory, state: State, real: Tensor | None = None) -> Output:
        packing = Packing(tokens.shape, real)
        past = state[0].shape[3]
        x = self.dropout(packing.pack(self.embedding(tokens) + self.positions[past : past + tokens.shape[2]]))
        new_state: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            own = slice(2 * index, 2 * index + 2)
            x, cache, weights = layer(x, packing, memory[own], state[own])
            new_state += cache
        # For the figures: the last layer's attention to the grid, averaged over its heads.
        attention = weights.detach()[..., POOLED_SLOTS:].mean(1).unflatten(1, tokens.shape[1:])
        return Output(self.norm(x), tuple(new_state), attention)


class Layer(nn.Module):
    def __init__(self, size: int, feed_forward: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.words_in = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.words_out = nn.Linear(size, size)
        self.image_in = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size))
        self.image_out = nn.Linear(size, size)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, feed_forward), nn.ReLU(inplace=True), nn.Linear(feed_forward, size)
        )
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, packing: Packing, memory: Memory, cache: State) -> tuple[Tensor, State, Tensor]:
        """x: (real tokens, size). Only the two attentions need the padded layout."""
        from_words, cache = self.attend_to_words(packing.unpack(self.words_in(x)), cache)
        x = x + self.dropout(self.words_out(packing.pack(from_words)))
        from_image, weights = self.attend_to_image(packing.unpack(self.image_in(x)), memory)
        x = x + self.dropout(self.image_out(packing.pack(from_image)))
        return x + self.dropout(self.feed_forward(x)), cache, weights

    def attend_to_words(self, projected: Tensor, cache: State) -> tuple[Tensor, State]:
        # Each (images, width, heads, time, head size).
        query, key, value = (part.transpose(2, 3) for part in projected.unflatten(3, (3, self.heads, -1)).unbind(3))
        time, past = query.shape[3], cache[0].shape[3]
        if past:
            key, value = torch.cat([cache[0], key], 3), torch.cat([cache[1], value], 3)
        visible = torch.ones(time, past + time, dtype=torch.bool, device=query.device).tril(past) if time > 1 else None
        return attend(query, key, value, visible)[0].transpose(2, 3).flatten(3), (key, value)

    def attend_to_image(self, projected: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        key, value = memory
        # An image's captions share its keys, so their queries are joined: (images, heads, width * time, head size).
        query = projected.flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
        mixed, weights = attend(query, key, value)
        return mixed.transpose(1, 2).reshape(projected.shape), weights


def attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """softmax(Q Kᵀ / √d) V, and the softmax's weights. `visible` says which keys each query may see."""
    scores = (query / query.shape[-1] ** 0.5) @ key.contiguous().mT
    weights = (scores if visible is None else scores.masked_fill(~visible, -torch.inf)).softmax(-1)
    return weights @ value, weights


def sinusoids(length: int, size: int) -> Tensor:
    """Position p, dimensions 2i and 2i + 1: the sine and cosine of p / 10000^(2i / size)."""
    angles = torch.arange(length).unsqueeze(1) / 10000 ** (torch.arange(0, size, 2) / size)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :size].contiguous()
