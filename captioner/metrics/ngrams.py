"""N-grams as integers, counted once for both BLEU and CIDEr-D.

An n-gram's code is `id of its first n - 1 words * radix + id of its last word`, and its id is the rank of that code.
Counting is then a sort, and matching a binary search whose cost hardly grows with the references.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from captioner.errors import CaptionerError

ORDERS = 4

Tokens = Sequence[str]
Sentence = str  # One character for each token, from a `Lexicon`.
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Lexicon(dict[str, str]):
    """Gives each new token the next character as its id. A string is the cheapest array of integers that Python has."""

    def __missing__(self, token: str) -> str:
        if len(self) == sys.maxunicode:
            raise CaptionerError("Scoring is limited to 1.1 million distinct words. Check that these are captions.")
        self[token] = chr(len(self))
        return self[token]

    def encode(self, tokens: Iterable[str]) -> Sentence:
        return "".join(map(self.__getitem__, tokens))


@dataclass(frozen=True)
class Counts:
    """The n-grams of one order: a row for each one that a sentence has, sorted by n-gram and then by sentence."""

    codes: Ints  # (distinct n-grams,) ascending
    keys: Ints  # (rows,) n-gram id * sentences + sentence
    counts: NDArray[np.int32]  # (rows,)


class CountedSentences:
    """Sentences with their n-grams counted."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.size = len(sentences)
        self.lengths: Ints = np.fromiter(map(len, sentences), np.int64, self.size)
        words = np.frombuffer("".join(sentences).encode("utf-32-le", "surrogatepass"), "<i4")
        self.radix = int(words.max(initial=0)) + 2  # The spare id stands for every higher one.

        sentence = np.repeat(np.arange(self.size, dtype=np.int32), self.lengths)
        following = np.where(np.diff(sentence, append=-1) == 0, np.roll(words, -1), -1)  # -1 at a sentence's end.
        codes, last = words.astype(np.int64), np.arange(len(words))  # Each n-gram, and where it ends.
        self.orders: list[Counts] = []
        for _ in range(ORDERS):
            codes, last = _sort_pairs(codes, last)
            is_new = run_starts(codes)
            grams: Ints = np.cumsum(is_new) - 1
            keys: Ints = grams * self.size + sentence[last]
            rows = np.flatnonzero(run_starts(keys))
            self.orders.append(Counts(codes[is_new], keys[rows], np.diff(rows, append=len(keys)).astype(np.int32)))
            word = following[last]
            goes_on = np.flatnonzero(word >= 0)
            codes, last = grams[goes_on] * self.radix + word[goes_on], last[goes_on] + 1


@dataclass(frozen=True)
class Overlap:
    """What candidates share with their images' references, in n-grams of one order."""

    # A row for each n-gram that a candidate has.
    candidate: Ints
    gram: Ints  # Its id among the references, or -1 if no image has it.
    count: NDArray[np.int32]
    # A hit for each reference of the candidate's image that has the n-gram too.
    hit_row: Ints
    hit_reference: Ints
    hit_count: NDArray[np.int32]


@dataclass(frozen=True)
class Matches:
    images: Ints  # (candidates,)
    lengths: Ints  # (candidates,)
    orders: list[Overlap]


class References(CountedSentences):
    """Every image's references, prepared once for any number of candidates."""

    def __init__(self, references: Sequence[Sequence[Sentence]]) -> None:
        super().__init__(list(chain.from_iterable(references)))
        self.per_image: Ints = np.fromiter(map(len, references), np.int64)
        self.starts: Ints = np.cumsum(self.per_image) - self.per_image  # Each image's first sentence.
        self.image: Ints = np.repeat(np.arange(len(references)), self.per_image)  # (sentences,)

    def match(self, candidates: Sequence[Sentence], images: Sequence[int]) -> Matches:
        """Find each candidate's n-grams in the references of its image."""
        corpus, image = CountedSentences(candidates), np.asarray(images, np.int64)
        known = np.zeros(1, np.int64)  # Our id for each of the candidates' n-grams, starting from the empty one.
        orders = []
        for ours, theirs in zip(self.orders, corpus.orders, strict=True):
            prefix, word = np.divmod(theirs.codes, corpus.radix)
            known = _find(ours.codes, known[prefix] * self.radix + np.minimum(word, self.radix - 1))
            gram, candidate = np.divmod(theirs.keys, corpus.size)
            gram = known[gram]
            first_key = gram * self.size + self.starts[image[candidate]]  # Negative, so absent, if `gram` is -1.
            first, end = ours.keys.searchsorted([first_key, first_key + self.per_image[image[candidate]]])
            row = np.repeat(np.arange(len(gram)), end - first)
            hit = np.arange(len(row)) + (end - np.cumsum(end - first))[row]  # The ranges first..end, joined.
            orders.append(Overlap(candidate, gram, theirs.counts, row, ours.keys[hit] % self.size, ours.counts[hit]))
        return Matches(image, corpus.lengths, orders)


def _find(ascending: Ints, values: Ints) -> Ints:
    """The index of each value, or -1."""
    index = ascending.searchsorted(values)
    return np.where(index < ascending.searchsorted(values, side="right"), index, -1)


def run_starts(values: Ints) -> NDArray[np.bool_]:
    """Where each run of equal values begins."""
    starts = np.ones(len(values), np.bool_)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _sort_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    bits = int(second.max(initial=0)).bit_length()
    if int(first.max(initial=0)).bit_length() + bits < 64:  # One integer a pair sorts several times faster.
        packed = first << bits | second
        packed.sort()
        return packed >> bits, packed & ((1 << bits) - 1)
    order = np.lexsort((second, first))
    return first[order], second[order]
