"""Captions to tokens and back, as the official COCO evaluation splits them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import regex

from captioner.metrics.english import BEFORE_NUMBER, CLITIC, STATES
from captioner.text.scripts import UNSPACED

BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}

# These scripts have no spaces, so each character is a token, together with the marks that follow it.
CHARACTER = regex.compile(rf"([{UNSPACED}][\p{{M}}--\p{{Variation_Selector}}]*)", regex.VERSION1)
# Punctuation that English does not use, such as the danda and the Arabic comma. The official tokeniser keeps it as
# words. Chinese and Japanese punctuation is left to `treebank`.
OTHER_PUNCTUATION = regex.compile(
    rf"[[\p{{P}}--[\x00-\xff\u2000-\u206f\u3000-\u30ff\ufe10-\ufe6f\uff00-\uff65{UNSPACED}]]\xa1\xbf\u201a\u201e]",
    regex.VERSION1,
)
# In models of format 1, a Thai, Lao, Khmer or Burmese token is a whole clause, which keeps the spaces around it.
_CHINESE_OR_JAPANESE = rf"(?![\u0e00-\u17ff])[{UNSPACED}]"

# Two kinds of abbreviation depend on the next word; all else is decided a word at a time. A letter is an initial
# unless one of these words opens a sentence after it, and some words are abbreviations only before a number.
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
    rf"|(?<={_CHINESE_OR_JAPANESE}) | (?={_CHINESE_OR_JAPANESE})"
)


def tokenize(text: str) -> list[str]:
    """Lower-case Penn Treebank tokens, without punctuation."""
    return [*chain.from_iterable(map(word_tokens, split_words(text)))]


def split_words(text: str) -> list[str]:
    """The first half of `tokenize`: pieces whose tokens do not depend on their neighbours."""
    if not text.isascii():
        text = " ".join(CHARACTER.split(OTHER_PUNCTUATION.sub(" ", text)))
    return _FULL_STOP.sub(" ", text).split()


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
