"""Which objects a caption names, for CHAIR (Rohrbach et al. 2018) and for the reward for true captions."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from captioner.datasets.readers.text import read_text
from captioner.errors import CaptionerError
from captioner.metrics.result import short_hash
from captioner.text.scripts import UNSPACED

Phrase = tuple[str, ...]

COCO_NAMES = Path(__file__).with_name("coco_objects.txt")

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_IRREGULAR_PLURALS = {"child": "children", "foot": "feet", "goose": "geese", "mouse": "mice", "ox": "oxen"}
# A singular ending and its plural. Every rule that fits is applied, since a form that is no word matches nothing.
_ENDINGS = [
    *[("", "s"), ("y", "ies"), ("f", "ves"), ("fe", "ves"), ("man", "men"), ("us", "i")],
    *[(ending, f"{ending}es") for ending in ("s", "x", "z", "ch", "sh", "o")],
]
# These name a person, except before another name: "a baby elephant", "a passenger train".
_QUALIFIERS = ("baby", "adult", "passenger")
# In these phrases a word does not mean the object that it usually names. Each maps to what it does mean, if anything.
_IDIOMS = {"train track": None, "toilet seat": "toilet", "baby animal": None, "adult animal": None, "baby cub": None}


class ObjectNames:
    """Kinds of object, and the nouns that name each of them."""

    def __init__(self, synonyms: Mapping[str, Iterable[str]], labels: Iterable[str] = ()) -> None:
        self._kinds: dict[Phrase, str | None] = {}
        self._add({name: kind for kind, names in synonyms.items() for name in (kind, *names)})
        self.digest = short_hash(sorted(f"{' '.join(name)}:{kind}" for name, kind in self._kinds.items()))
        self._add({label: " ".join(_words(label)) for label in labels})
        self._add({idiom: meaning and self._kinds.get(_words(meaning)) for idiom, meaning in _IDIOMS.items()})
        self._longest: dict[str, int] = {}  # By first word, the most words that a name has.
        for phrase in sorted(self._kinds, key=len):
            self._longest[phrase[0]] = len(phrase)

    @classmethod
    def load(cls, file: Path | None = None, labels: Iterable[str] = ()) -> "ObjectNames":
        """Read a list with a kind and its synonyms on each line, separated by commas. The default is our own for COCO.

        Any of `labels` that the list lacks becomes a kind, with itself as its only name.
        """
        lines = ([name.strip() for name in line.split(",")] for line in read_text(file or COCO_NAMES).splitlines())
        if not (synonyms := {names[0]: names[1:] for names in lines if names[0]}):
            raise CaptionerError(f"{file} names no objects; put a kind and its synonyms on each line, with commas")
        return cls(synonyms, labels)

    def kind(self, label: str) -> str:
        """The kind that a data set's label stands for, spelt as `mentioned` spells it."""
        words = _words(label)
        return self._kinds.get(words) or " ".join(words)

    def mentioned(self, text: str) -> set[str]:
        """The kinds that a text names."""
        return set(self.mentions(text))

    def mentions(self, text: str) -> list[str]:
        """The kind of each name in a text. The longest name wins, so a hot dog is not a dog."""
        words, kinds, start = _words(text), [], 0
        while start < len(words):
            length, kind = self._name_at(words, start)
            qualifies = length == 1 and words[start] in _QUALIFIERS and self._name_at(words, start + 1)[1]
            if kind and not qualifies:
                kinds.append(kind)
            start += length
        return kinds

    def _name_at(self, words: Phrase, start: int) -> tuple[int, str | None]:
        """The length and kind of the longest name that starts there, or else one word of no kind."""
        longest = self._longest.get(words[start], 0) if start < len(words) else 0
        for length in range(min(longest, len(words) - start), 0, -1):
            if (phrase := words[start : start + length]) in self._kinds:
                return length, self._kinds[phrase]
        return 1, None

    def _add(self, kinds: Mapping[str, str | None]) -> None:
        """Earlier names keep their meaning, and a name as it is written wins over another name's plural."""
        for name, kind in kinds.items():
            if words := _words(name):
                self._kinds.setdefault(words, kind)
        for name, kind in kinds.items():
            for phrase in _singular_and_plural(name):
                self._kinds.setdefault(phrase, kind)


def names_subject(text: str, names: Iterable[str]) -> bool:
    """Whether a caption holds one of these nouns, in the singular or the plural."""
    words = f" {' '.join(_words(text))} "
    return any(f" {' '.join(phrase)} " in words for name in names for phrase in _singular_and_plural(name))


def _words(text: str) -> Phrase:
    return tuple(_WORD.findall(text.lower()))


@lru_cache(maxsize=2**14)
def _singular_and_plural(name: str) -> tuple[Phrase, ...]:
    """A name may be given in either number. Its last word is the one that changes."""
    if not (words := _words(name)):
        return ()
    last = words[-1]
    forms = {last}
    for singular, plural in _ENDINGS:
        if last.endswith(singular):
            forms.add(last.removesuffix(singular) + plural)
        if last.endswith(plural) and len(last) > 3:
            forms.add(last.removesuffix(plural) + singular)
    forms.update(form for pair in _IRREGULAR_PLURALS.items() if last in pair for form in pair)
    return tuple((*words[:-1], form) for form in sorted(forms))
