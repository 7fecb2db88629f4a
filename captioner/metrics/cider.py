"""CIDEr-D (Vedantam et al. 2015), for scores and for the self-critical reward alike."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from captioner.metrics.ngrams import ORDERS, Floats, Ints, Lexicon, Matches, References, Tokens, run_starts

SIGMA = 6.0  # Width of the length penalty, in words.


class CiderD:
    """Scores from 0 to 10, with document frequencies taken from all of the references."""

    def __init__(self, references: References, lexicon: Lexicon) -> None:
        self.references, self.lexicon = references, lexicon
        self.weights: list[Floats] = []  # By order, each n-gram's squared inverse document frequency.
        self.norms: list[Floats] = []  # By order, the length of each reference's vector.
        images = len(references.per_image)
        for order in references.orders:
            gram, sentence = np.divmod(order.keys, references.size)
            first_in_image = run_starts(gram * images + references.image[sentence])
            # An n-gram of no reference counts as seen once. Its id is -1, so it goes last.
            frequency = np.append(np.bincount(gram[first_in_image]), 1)
            self.weights.append(np.log(images / frequency) ** 2)
            self.norms.append(_norms(sentence, self.weights[-1][gram] * order.counts * order.counts, references.size))

    @classmethod
    def from_tokens(cls, references: Sequence[Sequence[Tokens]]) -> Self:
        lexicon = Lexicon()
        return cls(References([list(map(lexicon.encode, group)) for group in references]), lexicon)

    def score_tokens(self, candidates: Sequence[Tokens], images: Sequence[int]) -> Floats:
        """Score each candidate against the references at its index in `images`, which may repeat."""
        return self.score_matches(self.references.match(list(map(self.lexicon.encode, candidates)), images))

    def score_matches(self, matches: Matches) -> Floats:
        total = np.zeros(len(matches.images))
        for overlap, weights, reference_norms in zip(matches.orders, self.weights, self.norms, strict=True):
            weight = weights[overlap.gram]
            norms = _norms(overlap.candidate, weight * overlap.count * overlap.count, len(total))
            row, reference = overlap.hit_row, overlap.hit_reference
            candidate = overlap.candidate[row]
            product = weight[row] * np.minimum(overlap.count[row], overlap.hit_count) * overlap.hit_count
            gap = matches.lengths[candidate] - self.references.lengths[reference]
            similarity = product / (norms[candidate] * reference_norms[reference]) * np.exp(-(gap**2) / (2 * SIGMA**2))
            total += np.bincount(candidate, similarity, len(total))
        return 10 * total / ORDERS / self.references.per_image[matches.images]


def _norms(sentence: Ints, squares: Floats, sentences: int) -> Floats:
    norms = np.sqrt(np.bincount(sentence, squares, sentences))
    return np.where(norms > 0, norms, 1)  # A zero vector scores 0 whatever divides it.
