"""Text to ids and back, without loss, in any script.

A caption is cut into pieces, most of them whole words with the space before them. Words are stored in lower case and
followed by a mark if they had capitals, so that "Dog", "dog" and "DOG" share one vector:

    "A man in Paris, smiling."  ->  " a"  " man"  " in"  " paris"  <capital>  ","  " smiling"

The first capital and the last full stop need no token here, because the `Manner` supplies them.
"""

import codecs
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import regex
from tokenizers import models

from captioner.errors import CaptionerError, Setting
from captioner.text.manner import FULL_STOP, OPEN_END, Manner
from captioner.text.pieces import choose_pieces
from captioner.text.scripts import UNSPACED

# These four ids are the same in every model. MASK stands for an input that is hidden. No text encodes to it.
PAD, START, END, MASK = range(4)
SPECIAL_TOKENS = ("< pad >", "< start >", "< end >", "< mask >")
MAX_CAPTION_TOKENS = 256

# Marks change the text before them. No text can be mistaken for one, since no piece of text has a space inside.
CAPITAL, CAPITALS, LOWER_CASE, NO_FULL_STOP = MARKS = ("< capital >", "< capitals >", "< lower case >", "< no stop >")
RECASE = {LOWER_CASE: str.lower, CAPITAL: str.capitalize, CAPITALS: str.upper}
BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}

_LETTERS = rf"[\p{{L}}--[{UNSPACED}]][[\p{{L}}\p{{M}}]--[{UNSPACED}]]*"
_RUN = regex.compile(rf" ?(?:{_LETTERS}|\d+|[^ ]\p{{M}}*)| ", regex.V1)
_WORD = regex.compile(rf" ?{_LETTERS}", regex.V1)
_LAST_LETTERS = regex.compile(rf"{_LETTERS}\Z", regex.V1)
_STARTS_WORD = regex.compile(f"[ {UNSPACED}]")


@dataclass(frozen=True)
class Style:
    """One of the ways of captioning that a model has learnt. Its captions begin with its own start token."""

    name: str = ""
    start: int = START
    manner: Manner = field(default_factory=Manner)


class Spelt(NamedTuple):
    text: str
    words: tuple[str, ...]  # As written, with their punctuation.
    word_of_token: list[int]


class Vocabulary:
    def __init__(self, pieces: Iterable[str], styles: Sequence[Style] = (Style(),)) -> None:
        """The first style is the default."""
        self.pieces, self.styles = tuple(pieces), tuple(styles)
        self.tokens = SPECIAL_TOKENS + self.pieces  # What the model has vectors for.
        # Ids past those spell whatever the training captions did not have.
        self._spellings = (*self.tokens, *(mark for mark in MARKS if mark not in self.pieces), *BYTES)
        self._ids = {piece: index for index, piece in enumerate(self._spellings)}

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def style_names(self) -> list[str]:
        return [style.name for style in self.styles if style.name]

    def style(self, name: str | None = None) -> Style:
        for style in self.styles:
            if name in (None, style.name):
                return style
        known = ", ".join(self.style_names)
        raise CaptionerError(
            Setting("style", name), f": this model knows {known}" if known else ": this model learnt no named styles"
        )

    def extended(
        self, captions: Mapping[str, Sequence[str]], min_count: int | None = None, names: Iterable[str] = ()
    ) -> "Vocabulary":
        """With what is needed to write these captions, given by style, appended so that every id keeps its meaning.

        The words of `names` stay whole however rare they are. Captions with no style take over the default one.
        """
        pieces, styles = list(self.pieces), {style.name: style for style in self.styles if self.pieces}
        counts: Counter[str] = Counter()
        for name, own in captions.items():
            name = name or next(iter(styles), "")
            if name not in styles:
                styles[name] = Style(name, len(SPECIAL_TOKENS) + len(pieces) if styles else START)
                pieces += [f"< style {name} >"] * (len(styles) > 1)
            styles[name] = replace(styles[name], manner=Manner.of(own))
            counts.update(chain.from_iterable(split_runs(caption, styles[name].manner) for caption in own))
        named = (run for name in names for run in split_runs(name.lower(), Manner()))
        known = set(self.pieces)
        whole = chain(named, counts.keys() & known.union(MARKS))
        pieces += (piece for piece in choose_pieces(counts, min_count, whole) if piece not in known)
        return Vocabulary(pieces, list(styles.values()))

    def with_default(self, name: str) -> "Vocabulary":
        first = self.style(name)
        return Vocabulary(self.pieces, [first, *(style for style in self.styles if style != first)])

    def encode(self, text: str, style: str | None = None) -> list[int]:
        return self._encode_runs(split_runs(text, self.style(style).manner))

    def encode_prefix(self, text: str) -> list[int]:
        """The start of a caption, as the model would have written it whichever case its first letter was typed in."""
        return self._encode_runs(split_runs(text, Manner(capital=text[:1].isupper())))

    def known(self, ids: Iterable[int]) -> list[int]:
        """As the model can read them: with MASK for each id that it has no vector for."""
        return [index if index < len(self.tokens) else MASK for index in ids]

    def decode(self, ids: Iterable[int], style: str | None = None) -> str:
        return self.spell(ids, style).text

    def spell(self, ids: Iterable[int], style: str | None = None, prefix: str = "") -> Spelt:
        """The text and its words. If the ids begin with those of `prefix`, its first letter comes out as typed."""
        manner, pieces = self.style(style).manner, [self._spellings[index] for index in ids]
        words: list[str] = []
        word_of_token = []
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        capital = prefix[0].isupper() if prefix else manner.capital
        for piece in pieces:
            if piece in RECASE and words:
                capital &= len(words) > 1 or not _WORD.fullmatch(words[0])
                if letters := _LAST_LETTERS.search(words[-1]):
                    words[-1] = words[-1][: letters.start()] + RECASE[piece](letters[0])
            elif piece not in MARKS:
                text = utf8.decode(BYTES[piece]) if piece in BYTES else piece
                if not words or (words[-1] and _STARTS_WORD.match(text)):
                    words.append("")
                words[-1] += text
            word_of_token.append(max(len(words) - 1, 0))
        if words and capital and (first := _WORD.match(words[0])) and first[0] == first[0].lower():
            words[0] = _recased(first[0], CAPITAL) + words[0][first.end() :]
        if words and manner.full_stop and NO_FULL_STOP not in pieces and OPEN_END.search(words[-1]):
            words[-1] += "."
        return Spelt("".join(words).removeprefix(" "), tuple(word.strip(" ") for word in words), word_of_token)

    def starts_word(self, index: int) -> bool:
        return bool(_STARTS_WORD.match(self._spellings[index]))

    def letters(self, index: int) -> str:
        """The piece without its space, or nothing if it is a mark, punctuation or a special token."""
        piece = self._spellings[index].removeprefix(" ")
        return piece if piece[:1].isalnum() else ""

    def can_write(self, index: int) -> bool:
        """Whether a caption may hold this token. Start tokens, for one, may not."""
        return index > MASK and all(index != style.start for style in self.styles)

    def _encode_runs(self, runs: Iterable[str]) -> list[int]:
        ids = []
        for run in runs:
            if run in self._ids:
                ids.append(self._ids[run])
            else:
                ids += (token.id for token in self._cutter.tokenize(run))
        return ids

    @cached_property
    def _cutter(self) -> models.Unigram:
        """Every piece is as likely as any other, so a run is cut into the fewest. Bytes spell the rest."""
        return models.Unigram([(piece, -1.0) for piece in self._spellings], MASK, byte_fallback=True)


def split_runs(text: str, manner: Manner) -> list[str]:
    """Runs of letters, runs of digits and single other characters, each with any space before it; and the marks."""
    ending = []
    if manner.full_stop:
        ending = [NO_FULL_STOP] if OPEN_END.search(text) else []
        text = FULL_STOP.sub("", text)
    first, *rest = text.split(" ")
    opening = first if _STARTS_WORD.match(first) or not text else f" {first}"
    runs = [*_word_runs(opening, CAPITAL if manner.capital else LOWER_CASE)]
    for word in rest:
        runs += _word_runs(f" {word}", LOWER_CASE)
    return runs + ending


@lru_cache(maxsize=2**17)
def _word_runs(word: str, usual: str) -> tuple[str, ...]:
    """`usual` is the case that the word's first letters are in if no mark follows them."""
    runs: list[str] = []
    for run in _RUN.findall(word):
        lower, unmarked = run.lower(), LOWER_CASE if runs else usual
        marks = (mark for mark in (unmarked, *RECASE) if _recased(lower, mark) == run)
        mark = next(marks, None) if _WORD.fullmatch(run) else None
        # A word that no mark restores, such as "iPhone" or "İzmir", is kept as it is.
        runs += [run] if mark is None else [lower] if mark == unmarked else [lower, mark]
    return tuple(runs)


def _recased(run: str, mark: str) -> str:
    letters = run.removeprefix(" ")
    return run.removesuffix(letters) + RECASE[mark](letters)
