"""Grounded words: any decoder, guided by what CLIP's text tower knows.

A word that occurs five times in the captions gets a poor vector from training alone. But CLIP has seen it on the web,
and its text tower gives a vector t that lies close to the pooled vector v of a picture of that thing. Then:

    embedding(word) = free(word) + W t(word)                 a word starts out knowing what it means
    match(word) = 100 (v - 0.6 mean v) · t(word)             the best matches join the picture's cells, as hints
    logit(word) += gate(hidden) · evidence(match(word))      and are favoured at the steps where the decoder wants one

A concept is a word of the vocabulary, or a name of several words such as "sea lion". A word also gets the match of the
best name that holds it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from captioner.decoders.contract import Decoder, Memory, Output, Packing, State, WordEmbedding, widen
from captioner.encoders.features import Features, FeatureShape

HINTS = 12  # The concepts that join the memory.
CANDIDATES = 64  # The words that can get a bonus.
MEANING_SIZE = 256  # Of a concept's coordinates, these first ones vary most, and are all that is learnt from.
EVIDENCE_SIZE = 8
# The decoder gets to know its training pictures, and would learn to lean on the tower less than new pictures need.
BLIND_SHARE = 0.2  # So in training, this share of the pictures is shown by its hints alone.


@dataclass(frozen=True)
class ConceptShape:
    names: int
    name_words: int  # Over all names.
    size: int


class Concepts(nn.Module):
    """What the text tower said. No gradient of the decoder's changes it."""

    basis: Tensor  # (size, pooled): the directions that text vectors are made of
    lens: Tensor  # (size, pooled): takes a picture into that basis. It is the basis itself, until it is tuned.
    vectors: Tensor  # (words + names, size) in that basis, with zeros for tokens that are no whole words
    name_words: Tensor  # (2, name_words): a name's row in `vectors`, and the row of one of its words
    centre: Tensor  # (size,): the mean of the vectors
    spread: Tensor  # Their mean distance from it.
    pooled_offset: Tensor  # (pooled,): undoes the centring of the pooled vector
    mean_picture: Tensor  # (pooled,): the mean of the training pictures' unit vectors

    def __init__(self, words: int, shape: ConceptShape, pooled: int) -> None:
        super().__init__()
        self.words, self.shape = words, shape
        self.register_buffer("basis", torch.zeros(shape.size, pooled))
        self.register_buffer("lens", torch.zeros(shape.size, pooled))
        self.register_buffer("vectors", torch.zeros(words + shape.names, shape.size))
        self.register_buffer("name_words", torch.zeros(2, shape.name_words, dtype=torch.long))
        self.register_buffer("centre", torch.zeros(shape.size))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("pooled_offset", torch.zeros(pooled))
        self.register_buffer("mean_picture", torch.zeros(pooled))

    def meaning(self, vectors: Tensor) -> Tensor:
        """Centred, cut short and scaled to a length of about 1. A vector of zeros stays one."""
        centred = (vectors[..., :MEANING_SIZE] - self.centre[:MEANING_SIZE]) / self.spread
        return centred * (vectors[..., :1] != 0)

    def direction(self, pooled: Tensor) -> Tensor:
        """Most of what all pictures share is taken off, or words such as "photo" would match every one of them."""
        return 100 * (functional.normalize(pooled) - 0.6 * self.mean_picture)

    def match(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """Each concept's match, (images, concepts); and each word's own or its best name's, (images, words)."""
        picture = functional.linear(self.direction(pooled + self.pooled_offset), self.lens)
        matches = functional.linear(picture, self.vectors).float()
        with_names = matches[:, : self.words]
        if self.shape.name_words:
            names, words = self.name_words
            with_names = with_names.scatter_reduce(1, words.expand(pooled.shape[0], -1), matches[:, names], "amax")
        return matches, with_names


class AddMeaning(nn.Module):
    """free(word) + W t(word), for the whole vocabulary."""

    def __init__(self, concepts: Concepts, size: int) -> None:
        super().__init__()
        self.meanings = lambda: concepts.meaning(concepts.vectors[: concepts.words])  # Not a submodule: saved once.
        self.project = nn.Linear(min(MEANING_SIZE, concepts.shape.size), size, bias=False)
        nn.init.normal_(self.project.weight, std=size**-0.5)

    def forward(self, free: Tensor) -> Tensor:
        return free + self.project(self.meanings())


class Grounded(Decoder):
    """A decoder around another, which was built for `HINTS` more cells than the grid has."""

    def __init__(self, inner: Decoder, shape: FeatureShape, concept_shape: ConceptShape) -> None:
        nn.Module.__init__(self)  # It has no embedding of its own.
        words, size = inner.embedding.weight.shape
        meaning_size = min(MEANING_SIZE, concept_shape.size)
        self.inner, self.attends = inner, inner.attends
        self.concepts = Concepts(words, concept_shape, shape.pooled)
        self.hint_cell = nn.Linear(meaning_size + 1, shape.channels) if inner.attends else None
        self.hint_pooled = nn.Linear(meaning_size, shape.pooled, bias=False)
        self.evidence = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, EVIDENCE_SIZE))
        self.gate = nn.Linear(size, EVIDENCE_SIZE)
        nn.init.zeros_(self.gate.weight)
        parametrize.register_parametrization(inner.embedding, "weight", AddMeaning(self.concepts, size), unsafe=True)

    def remember(self, features: Features) -> Memory:
        """The inner decoder's memory; then the candidates, their matches and their evidence."""
        matches, with_names = self.concepts.match(features.pooled.float())
        best, best_concepts = matches.topk(min(HINTS, matches.shape[1]))  # (images, hints)
        lead = best - best[:, -1:]
        meanings = self.concepts.meaning(self.concepts.vectors[best_concepts])  # (images, hints, meaning)
        grid, pooled = features
        if self.training:
            shown = torch.rand(len(pooled), 1, device=pooled.device) >= BLIND_SHARE
            grid, pooled = grid * shown.unsqueeze(2), pooled * shown
        pooled = pooled + self.hint_pooled(4 * (lead.softmax(1).unsqueeze(2) * meanings).sum(1))
        if self.hint_cell:
            hints = self.hint_cell(torch.cat([8 * meanings, lead.unsqueeze(2)], 2))
            grid = torch.cat([grid, functional.pad(hints, (0, 0, 0, HINTS - hints.shape[1])).to(grid.dtype)], 1)

        match, candidates = with_names.topk(min(CANDIDATES, with_names.shape[1]))  # (images, candidates)
        signs = (
            match - match[:, -1:],  # how far it stands out
            match - match[:, :1],  # how far it is behind the best
            (matches.gather(1, candidates) - match).clamp_min(-8),  # how much it owes to a name
            self.embedding.bias.detach()[candidates],  # how common it is
        )
        evidence = self.evidence(torch.stack(signs, 2) / 2)
        return (*self.inner.remember(Features(grid, pooled)), candidates, match, evidence)

    def matched_words(self, memory: Memory) -> tuple[Tensor, Tensor]:
        """The candidates and their matches, best first."""
        return memory[-3], memory[-2]

    def start(self, memory: Memory, width: int) -> State:
        return self.inner.start(memory[:-3], width)

    def forward(self, tokens: Tensor, memory: Memory, state: State, real: Tensor | None = None) -> Output:
        candidates, _, evidence = memory[-3:]
        output, packing = self.inner(tokens, memory[:-3], state, real), Packing(tokens.shape, real)
        gates = packing.unpack(self.gate(output.hidden)).flatten(1, 2)  # (images, width * time, evidence)
        bonus = (gates @ evidence.mT).unflatten(1, tokens.shape[1:])  # (images, width, time, candidates)
        words = widen(widen(candidates, tokens.shape[2]), tokens.shape[1])
        return output._replace(bonus=(packing.pack(words), packing.pack(bonus)))

    def logits(self, hidden: Tensor) -> Tensor:
        return self.inner.logits(hidden)

    def extra_loss(self, output: Output, is_real: Tensor, log_likelihood: Tensor) -> Tensor | float:
        return self.inner.extra_loss(output, is_real, log_likelihood)

    @property
    def embedding(self) -> WordEmbedding:  # type: ignore[override]
        return self.inner.embedding

    def freeze(self) -> None:
        """Add the meanings to the embeddings once, at the price of being unable to train or save the decoder."""
        if parametrize.is_parametrized(self.embedding):
            with torch.enable_grad():
                parametrize.remove_parametrizations(self.embedding, "weight")
