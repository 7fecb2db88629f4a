"""Captions to tokens and back, as the official COCO evaluation splits them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
CLITIC = "'(?:[smd]|re|ve|ll)"
STATES = "az|ark|del|ill|la|mass|miss|ore|pa|tex|wash"  # Abbreviations with a capital, ordinary words without.

# Chinese characters and Japanese kana. These scripts have no spaces, so each character is a token.
UNSPACED = (
    "\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_CHARACTER = re.compile(f"([{UNSPACED}][\u3099\u309a]?)")  # A kana's voicing mark may be stored apart from it.

# Two kinds of abbreviation depend on the next word; all else is decided a word at a time. A letter is an initial
# unless a sentence follows, and these words are abbreviations only before a number.
BEFORE_NUMBER = ("no", "nos", "fig", "figs", "art", "ca", "op", "pp", "prop")
_OPENER = (
    "A|About|According|Additionally|After|An|As|At|But|Earlier|He|Her|Here|However|If|In|It|Last|Many|More|Now|Once|"
    "One|Other|Our|She|Since|So|Some|Such|That|The|Their|Then|There|These|They|This|We|What|When|While|Yet|You"
)
_AFTER_NUMBER_WORD = "|".join(rf"(?<=\b{word}\.)" for word in BEFORE_NUMBER)
_FULL_STOP = re.compile(
    rf"\.(?:(?<=(?<![\w.])[A-Za-z]\.)(?=\s*$|\s+(?=[A-Z])(?i:{_OPENER})\s)|(?i:{_AFTER_NUMBER_WORD})(?![\w,;:]|\s\d))"
)
_NEEDLESS_SPACE = re.compile(
    rf" (?=(?:{CLITIC}|n't|%)(?: |$)|[)\]}}])|(?<=[(\[{{]) |(?<=[$#]) (?=\d)"
    rf"|(?<=\bcan) (?=not(?: |$))|(?:(?<=\bgon)|(?<=\bwan)) (?=na(?: |$))|(?<=\by') (?=[a-z])"
    rf"|(?<=[{UNSPACED}]) | (?=[{UNSPACED}])"
)


def tokenize(text: str) -> list[str]:
    """Lower-case Penn Treebank tokens, without punctuation."""
    return [*chain.from_iterable(map(word_tokens, split_words(text)))]


def split_words(text: str) -> list[str]:
    """The first half of `tokenize`: pieces whose tokens do not depend on their neighbours."""
    return _FULL_STOP.sub(" ", text if text.isascii() else " ".join(_CHARACTER.split(text))).split()


@lru_cache(maxsize=2**18)  # Captions repeat their words, so the rules run on about one word in a hundred.
def word_tokens(word: str) -> tuple[str, ...]:
    """The second half of `tokenize`."""
    import captioner.metrics.treebank as treebank  # Imports nltk, which captioning a picture need not wait for.

    return treebank.split_word(word)


def detokenize(tokens: Sequence[str]) -> str:
    """Text for people to read, which `tokenize` turns back into the same tokens."""
    return _NEEDLESS_SPACE.sub("", " ".join(map(_spell, tokens)))


def _spell(token: str) -> str:
    if token.isalnum():
        return token
    if re.fullmatch(r"[a-z]+(?:(?:[&+][a-z]+)+|\$)", token):
        return token.upper()  # Only their capitals keep "AT&T", "US$", "M'baye" and "Wash." whole.
    if re.fullmatch(rf"[abcefghjkmp-xz]'[a-z]{{2,}}|(?:{STATES})\.", token):
        return token.capitalize()
    return re.sub("-[lr][rsc]b-", lambda name: BRACKETS[name[0]], token)
