"""Words to ids and back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

# The special tokens always exist at these ids, whatever the data. No tokenised caption can contain a space.
PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("< pad >", "< start >", "< end >", "< unknown >")
MAX_CAPTION_TOKENS = 256


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(words)
        self._tokens = SPECIAL_TOKENS + self.words
        self._ids = {word: index for index, word in enumerate(self.words, len(SPECIAL_TOKENS))}

    @classmethod
    def build(cls, captions: Iterable[Sequence[str]], min_count: int | None = None) -> "Vocabulary":
        """The words seen `min_count` times, commonest first. By default a small corpus keeps its rare words."""
        counts = Counter(chain.from_iterable(captions))
        if min_count is None:
            min_count = 1 + sum(counts.total() > size for size in (5_000, 50_000, 200_000, 500_000))
        kept = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Append the other's new words, so that every id keeps its meaning."""
        return Vocabulary([*self.words, *(word for word in other.words if word not in self)])

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self._tokens[index] for index in ids]

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def __len__(self) -> int:
        return len(self._tokens)
