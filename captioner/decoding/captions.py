"""From options to what a search is told, and from what it found to text. Nothing here imports torch."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from captioner.decoding.confidence import confidence, signals
from captioner.decoding.options import LAST_RESORT, Decoding
from captioner.errors import CaptionerError, Setting
from captioner.model.language import Language
from captioner.text.vocabulary import END, MAX_CAPTION_TOKENS, PAD


@dataclass(frozen=True)
class Caption:
    text: str
    score: float  # From 0 to 1: exp(log-probability / length ** length_penalty), by which candidates are ranked.
    words: tuple[str, ...]  # As they stand in the text, with their punctuation.
    confidence: float = 0.0  # From 0 to 1: an estimate of the chance that the caption names the right subject.
    # These two are filled in only on request, and only for the best caption.
    probabilities: tuple[float, ...] = ()
    attention: np.ndarray | None = field(default=None, compare=False, repr=False)  # (words, rows, columns)
    signals: tuple[float, ...] = field(default=(), compare=False, repr=False)  # What `confidence` was made from.


class Found(NamedTuple):
    """A finished search, best first. These are also the outputs of an exported file."""

    log_scores: np.ndarray  # (images, width)
    tokens: np.ndarray  # (images, width, time): the prefix, the words, END, then PAD
    log_probabilities: np.ndarray  # (images, width, time)
    attention: np.ndarray  # (images, width, time, cells)
    matched_words: np.ndarray  # (images, few)
    matches: np.ndarray  # (images, few)


class Request:
    """A user's options, as they apply to one model."""

    def __init__(self, options: Decoding, language: Language) -> None:
        self.options, self.language, self.vocabulary = options, language, language.vocabulary
        self.start = self.vocabulary.style(options.style).start
        self.prefix_text = " ".join(options.prefix.encode(errors="replace").decode().split())
        self.prefix = self.vocabulary.encode_prefix(self.prefix_text) if self.prefix_text else []
        self.prefix_words = len(self.vocabulary.spell(self.prefix, prefix=self.prefix_text).words)
        self.max_length = options.max_length or max(options.min_length, self.prefix_words + language.max_length)
        if self.prefix_words > self.max_length:
            raise CaptionerError(
                f"the prefix has {self.prefix_words} words, more than ", Setting("max_length", self.max_length)
            )
        if len(self.prefix) > MAX_CAPTION_TOKENS:
            raise CaptionerError(f"the prefix is longer than any caption can be: {MAX_CAPTION_TOKENS} tokens")

    def limits(self) -> dict[str, np.ndarray]:
        """The fields of `Limits`, which are also inputs of an exported file."""
        limits = {
            "opening": [self.start, *self.vocabulary.known(self.prefix)],
            "min_length": self.options.min_length - self.prefix_words,
            "max_length": self.max_length - self.prefix_words,
            "no_repeat_ngram": self.options.no_repeat_ngram,
        }
        return {name: np.array(value, np.int64) for name, value in limits.items()}

    def captions(self, found: Found, grid: tuple[int, int] | None, *, explain: bool) -> list[list[Caption]]:
        """Each image's best `top` captions. `grid` is the rows and columns of the attention, if there is any."""
        captions = []
        for image, scores in enumerate(found.log_scores):
            usable = max(int((scores > LAST_RESORT).sum()), 1)  # A tiny vocabulary may not fill the beam.
            places = range(min(self.options.top, usable))
            captions.append([self._caption(found, image, place, grid, explain and not place) for place in places])
        return captions

    def _caption(self, found: Found, image: int, place: int, grid: tuple[int, int] | None, explain: bool) -> Caption:
        given = len(self.prefix)
        own = [token for token in found.tokens[image, place, given:].tolist() if token not in (END, PAD)]
        text, words, word_of_token = self.vocabulary.spell(self.prefix + own, self.options.style, self.prefix_text)
        log_probabilities = found.log_probabilities[image, place, : given + len(own)]
        matches = dict(zip(found.matched_words[image].tolist(), found.matches[image].tolist(), strict=True))
        evidence = signals(own, log_probabilities[given:].tolist(), matches)
        probabilities, attention = (), None
        if explain:  # A word is as likely as all of its tokens together, and was chosen at its first.
            probabilities = tuple(np.exp(np.bincount(word_of_token, log_probabilities, len(words))).tolist())
            firsts = np.unique(word_of_token, return_index=True)[1]
            attention = found.attention[image, place, firsts].reshape(-1, *grid) if grid else None
        chance, score = confidence(evidence, self.language.calibration), math.exp(found.log_scores[image, place])
        return Caption(text, score, words, chance, probabilities, attention, evidence)
