"""Leaving details out of English training captions at random, so that a model says one only when it is sure of it.

If a third of the colours are dropped, "red" must be likelier than a third before "a red car" beats "a car". A model
that has only seen full captions always names some colour, and is often wrong.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

_COLOURS = (
    "red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y|beige|tan|silver|gold|golden|cream|teal|"
    "turquoise|navy|maroon|violet|colou?rful"
)
_LOOKS = (
    "dark|light|pale|bright|small|large|big|tall|long|tiny|old|round|wooden|metal|steel|plastic|leather|brass|"
    "striped|spotted|patterned|fluffy|shiny|rusty|blurry"
)
_PREPOSITIONS = (
    "on top of|in front of|next to|on|in|at|against|under|beside|near|by|with|behind|among|along|across|through|over|"
    "above|below|beneath|between|around|inside|past"
)
_NO_NOUN = rf"(?:{_PREPOSITIONS}|down|outside|before|and|or|of|an?|the|is|are|to|\w+ing)\b"
_NEEDS_ADJECTIVE = "photo|background|surface|sky|day"
_ADJECTIVE = rf"(?:{_COLOURS}|{_LOOKS})(?:-(?:{_COLOURS}))?"
# Straight after "with" or "in" the adjective is the point: "a bus with wheels" says nothing.
_ADJECTIVES = re.compile(
    rf"(?<![\w-])((?:with|in|wearing) )?(an? )?{_ADJECTIVE}(?:(?:,| and)? {_ADJECTIVE})* "
    rf"(?!{_NO_NOUN}|(?:{_ADJECTIVE}|{_NEEDS_ADJECTIVE})\b)(?=([a-z]\w))",
    re.I,
)
_COUNT = re.compile(r"(?<![\w-])(?<!\bof )(?:two|three|four|five|six) (?!of\b)", re.I)
# A participle that needs the phrase after it, as in "filled with" and "sitting on", goes with it.
_LEADS_IN = r"\w{3,}ed|set|held|seen|shown|sitting|standing|lying|resting|leaning|looking|hanging|growing|rising|posing"
_PHRASE = re.compile(rf"(?:,| and)?(?: (?:{_LEADS_IN}))?(?: up| out| together)?(?: (?:{_PREPOSITIONS}))+ ")
_FEWEST_WORDS = 3
_KINDS = (line.split(": ") for line in Path(__file__).with_name("general_words.txt").read_text("utf-8").splitlines())
_GENERAL = {name.lower(): kind for kind, names in _KINDS for name in names.split(", ")}
# Only after an article or an adjective and before no noun, which keeps "monarch butterfly" and "cricket bat" whole.
_SPECIFIC = re.compile(
    rf"\b(?:(an? )|({_ADJECTIVE} ))({'|'.join(sorted(_GENERAL, key=len, reverse=True))})"
    rf"(?='s|[.,]|$| {_NO_NOUN}| \w+ed )",
    re.I,
)


class DetailDropout(NamedTuple):
    adjectives: float  # The chance for each group of adjectives, and for each count.
    phrases: float  # For the closing phrase, and then for the one before it.
    species: float  # For a breed or species to become "dog", "bird" and the like.


def drop_details(caption: str, rng: np.random.Generator, chances: DetailDropout) -> str:
    adjectives, phrases, species = chances
    plain = caption
    for phrase in reversed(list(_PHRASE.finditer(caption))):
        if rng.random() >= phrases or caption.count(" ", 0, phrase.start()) + 1 < _FEWEST_WORDS:
            break
        plain = caption[: phrase.start()] + "." * caption.endswith(".")
    plain = _SPECIFIC.sub(lambda match: _generalized(match) if rng.random() < species else match[0], plain)
    plain = _ADJECTIVES.sub(lambda match: _without_adjectives(match) if rng.random() < adjectives else match[0], plain)
    plain = _COUNT.sub(lambda match: "" if rng.random() < adjectives else match[0], plain)
    return plain[:1].upper() + plain[1:] if caption[:1].isupper() else plain


def _without_adjectives(match: re.Match[str]) -> str:
    preposition, article, noun = match.groups()
    return match[0] if preposition and not article else (preposition or "") + _article(article, noun)


def _generalized(match: re.Match[str]) -> str:
    kind = _GENERAL[match[3].lower()]
    return (match[2] or _article(match[1], kind)) + kind


def _article(old: str | None, noun: str) -> str:
    """The "a" or "an" that stood before what was dropped, as the noun after it needs it."""
    return old[0] + ("n " if re.match("[aeio]|u[mprst]", noun, re.I) else " ") if old else ""
