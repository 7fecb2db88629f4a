"""What a model knows about captions besides its weights. Model files and exported files both hold it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Annotated

from annotated_types import Interval

from captioner.model.treebank_vocabulary import TreebankVocabulary
from captioner.text.vocabulary import MAX_CAPTION_TOKENS, Style, Vocabulary

# A word may occur twice in a caption if this share of the captions that have it have it twice, or if it is as
# common as "of" and "with": in this share of all captions.
REPEATED_SHARE = 0.1
COMMON_SHARE = 0.06


@dataclass(frozen=True)
class Language:
    pieces: tuple[str, ...] = ()
    styles: tuple[Style, ...] = (Style(),)
    treebank: bool = False  # Whether the pieces are the scorer's tokens, as in format 1.
    max_length: Annotated[int, Interval(ge=1, le=MAX_CAPTION_TOKENS)] = 1  # The longest training caption, in words.
    spare_tokens: Annotated[int, Interval(ge=0, le=MAX_CAPTION_TOKENS)] = 0  # The most that one had beyond its words.
    repeatable: tuple[int, ...] | None = None  # The words that may occur twice in a caption. None allows all.
    calibration: tuple[float, ...] | None = None  # The weights that `confidence` gives its signals.

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return (TreebankVocabulary if self.treebank else Vocabulary)(self.pieces, self.styles)

    def with_vocabulary(self, vocabulary: Vocabulary) -> "Language":
        treebank = isinstance(vocabulary, TreebankVocabulary)
        return replace(self, pieces=vocabulary.pieces, styles=vocabulary.styles, treebank=treebank)

    def allowing(self, captions: Sequence[Sequence[int]]) -> "Language":
        """With its limits widened to let it write these encoded captions."""
        starts = frozenset(filter(self.vocabulary.starts_word, range(len(self.vocabulary))))
        words = [sum(map(starts.__contains__, tokens)) for tokens in captions]
        having = Counter(chain.from_iterable(map(set, captions)))
        repeats = Counter(chain.from_iterable(captions)) - having
        repeated = {token for token, count in repeats.items() if count >= REPEATED_SHARE * having[token]}
        common = {token for token, count in having.items() if count >= max(COMMON_SHARE * len(captions), 20)}
        return replace(
            self,
            max_length=max(self.max_length, *words),
            spare_tokens=max(self.spare_tokens, *(len(one) - n for one, n in zip(captions, words, strict=True))),
            repeatable=tuple(sorted(repeated.union(common, self.repeatable or ()))),
        )
