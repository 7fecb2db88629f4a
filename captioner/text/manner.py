"""How a caption begins and ends: with a capital or without, and with a full stop or without."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

FEWEST_TO_JUDGE = 50  # In a smaller set, a difference between captions may well be meant.
TIDY_SHARE = 0.25  # Captions that are less often tidy than this are taken to be fragments on purpose.

OPEN_END = regex.compile(r"[\p{Cased}0-9]\p{M}*\Z", regex.REVERSE)  # Scripts without case have other stops, or none.
FULL_STOP = regex.compile(r"(?<=[\p{Cased}0-9]\p{M}*)\.\Z", regex.REVERSE)
_LOOSE_END = regex.compile(r"(?<=[\p{Cased}0-9]\p{M}*)[ .]*\Z", regex.REVERSE)
_SPACE_BEFORE_MARK = regex.compile(r" (?=(?:[,.]|'s)(?: |\Z))")


@dataclass(frozen=True)
class Manner:
    """What most captions do. A model needs tokens only for the captions that do otherwise."""

    capital: bool = False
    full_stop: bool = False

    @classmethod
    def of(cls, captions: Sequence[str]) -> "Manner":
        capitals, full_stops = _shares(captions)
        return cls(capitals >= 0.5, full_stops >= 0.5)


def tidy(pictures: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each picture's captions, made to agree where their writers differed at random, as COCO's did.

    Nothing in a picture tells whether its writer left out the full stop, so a model would learn only to toss a coin.
    """
    captions = [caption for own in pictures for caption in own]
    writers_differ = any(0 < share < 1 for own in pictures[:FEWEST_TO_JUDGE] for share in _shares(own))
    if len(captions) < FEWEST_TO_JUDGE and not writers_differ:
        return [list(own) for own in pictures]
    capitals, full_stops = _shares(captions)
    shouting_is_rare = sum(map(str.isupper, captions)) < TIDY_SHARE * len(captions)
    stops_differ = TIDY_SHARE <= full_stops < 1

    def mend(caption: str) -> str:
        if shouting_is_rare and caption.isupper() and caption.count(" ") > 2:
            caption = caption.lower()
        if capitals >= TIDY_SHARE and caption.partition(" ")[0].islower():  # An "iPhone" stays one.
            caption = caption[0].upper() + caption[1:]
        return _LOOSE_END.sub(".", _SPACE_BEFORE_MARK.sub("", caption), 1) if stops_differ else caption

    return [list(map(mend, own)) for own in pictures]


def _shares(captions: Sequence[str]) -> tuple[float, float]:
    """Of the captions that could, the shares that begin with a capital and that end with a full stop."""
    capitals = [caption[0].isupper() for caption in captions if caption[:1].lower() != caption[:1].upper()]
    stops = [ending[0].endswith(".") for ending in map(_LOOSE_END.search, captions) if ending]
    return sum(capitals) / max(len(capitals), 1), sum(stops) / max(len(stops), 1)
