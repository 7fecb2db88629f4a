"""The vocabulary of format 1 models, whose tokens are the scorer's: lower-case words, with no punctuation."""

from collections.abc import Iterable

from captioner.metrics.tokenizer import detokenize, tokenize
from captioner.text.vocabulary import MASK, Spelt, Vocabulary


class TreebankVocabulary(Vocabulary):
    """Every token is a word, and a word that it lacks is read as MASK."""

    def encode(self, text: str, style: str | None = None) -> list[int]:
        return [self._ids.get(word, MASK) for word in tokenize(text)]

    def encode_prefix(self, text: str) -> list[int]:
        return self.encode(text)

    def spell(self, ids: Iterable[int], style: str | None = None, prefix: str = "") -> Spelt:
        opening = tokenize(prefix) if prefix else []
        words = (*opening, *(self.tokens[index] for index in list(ids)[len(opening) :]))
        return Spelt(detokenize(words), words, list(range(len(words))))

    def starts_word(self, index: int) -> bool:
        return True

    def letters(self, index: int) -> str:
        return self.tokens[index] if index > MASK else ""

    def upgraded(self) -> Vocabulary:
        """The same words under the same ids, in a vocabulary that can learn capitals and punctuation."""
        return Vocabulary(
            f"< {word} >" if word.startswith("-") else detokenize(["a", word])[1:].lower() for word in self.pieces
        )
