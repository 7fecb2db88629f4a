"""Asking the text tower what a model's words, and the names that they make up, mean."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from captioner.decoders.grounding import Concepts, ConceptShape
from captioner.encoders.text_tower import TextTower
from captioner.text.vocabulary import Vocabulary

# From the CLIP paper. The mean over several wordings matches pictures better than any one of them.
PROMPTS = ("a photo of a {}.", "a bad photo of the {}.", "itap of a {}.")
MOST_PAIRS = 1500
Name = tuple[int, ...]  # The ids of its words.


class Meanings(NamedTuple):
    """The buffers of `Concepts` that depend on the vocabulary."""

    basis: Tensor
    vectors: Tensor
    name_words: Tensor

    def shape(self, words: int) -> ConceptShape:
        return ConceptShape(len(self.vectors) - words, self.name_words.shape[1], len(self.basis))


def find_names(captions: Sequence[Sequence[int]], given: Iterable[str], vocabulary: Vocabulary) -> list[Name]:
    """The given names of several words, and pairs of words that mostly occur together, such as "fire hydrant"."""
    words = Counter(chain.from_iterable(captions))
    pairs = Counter(chain.from_iterable(map(pairwise, captions)))
    frequent = max(0.04 * len(captions), 10)  # Articles and prepositions are in no name.
    bound = [
        pair
        for pair, count in pairs.most_common()
        if count >= max(3, 0.25 * min(map(words.get, pair))) and max(map(words.get, pair)) < frequent  # type: ignore[type-var, operator]
    ]
    named = {tuple(vocabulary.encode_prefix(name.lower())) for name in given}
    names = named.union(bound[:MOST_PAIRS])
    return sorted(name for name in names if 1 < len(name) < 5 and all(_is_word(vocabulary, word) for word in name))


def names_of(concepts: Concepts) -> dict[int, Name]:
    """By their rows."""
    names: dict[int, Name] = {}
    for row, word in concepts.name_words.T.tolist():
        names[row] = (*names.get(row, ()), word)
    return names


def ask_tower(tower: TextTower, vocabulary: Vocabulary, names: Sequence[Name], known: Concepts | None) -> Meanings:
    """Those that are `known`, from the model that training starts from, are kept as they are."""
    old_words, words = known.words if known else 0, len(vocabulary)
    old_names = names_of(known) if known else {}
    all_names = list(dict.fromkeys([*old_names.values(), *names]))
    new: dict[int, Name] = {row: (row,) for row in range(old_words, words) if _is_word(vocabulary, row)}
    new |= dict(list(enumerate(all_names, words))[len(old_names) :])

    texts = [" ".join(map(vocabulary.letters, name)) for name in new.values()]
    embedded = None
    if texts:
        asked = tower.embed([prompt.format(text) for text in texts for prompt in PROMPTS])
        embedded = functional.normalize(asked.unflatten(0, (-1, len(PROMPTS))).sum(1))
    basis = known.basis if known else _principal_basis(tower.span(), embedded)
    vectors = torch.zeros(words + len(all_names), len(basis))
    if known:
        vectors[:old_words], vectors[words : words + len(old_names)] = known.vectors.split([old_words, len(old_names)])
    if embedded is not None:
        vectors[list(new)] = embedded @ basis.T
    pairs = [(row, word) for row, name in enumerate(all_names, words) for word in name]
    return Meanings(basis, vectors, torch.tensor(pairs, dtype=torch.long).view(-1, 2).T.contiguous())


def fit_statistics(concepts: Concepts, pooled: Tensor, pooled_offset: Tensor) -> None:
    """`pooled` is that of some training pictures, as the encoder gave it."""
    vectors = concepts.vectors[concepts.vectors.any(1)]
    if len(vectors) > 1:
        concepts.centre.copy_(vectors.mean(0))
        concepts.spread.copy_((vectors - concepts.centre).norm(dim=1).mean())
    concepts.lens.copy_(concepts.basis)
    concepts.pooled_offset.copy_(pooled_offset)
    concepts.mean_picture.copy_(functional.normalize(pooled.float()).mean(0))


def _principal_basis(span: Tensor, vectors: Tensor | None) -> Tensor:
    """The same span, turned so that its first directions are those in which the vectors differ most."""
    if vectors is None or len(vectors) < 2:
        return span
    return (torch.linalg.eigh((vectors @ span.T).T.cov()).eigenvectors.flip(1).T @ span).contiguous()


def _is_word(vocabulary: Vocabulary, index: int) -> bool:
    """The tower knows English, and little of what is written in other scripts."""
    if index >= len(vocabulary) or not vocabulary.starts_word(index):
        return False
    letters = vocabulary.letters(index)
    return letters.isalpha() and max(letters) < "\u0250"  # The end of the Latin letters.
