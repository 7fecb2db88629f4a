"""A picture's captions, as the output forms and the server give them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Candidate(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def score(self) -> float: ...
    @property
    def confidence(self) -> float: ...


class Correction(NamedTuple):
    """A person's caption. Its numbers are never written."""

    text: str
    score: float = 1.0
    confidence: float = 1.0


def one_line(text: str) -> str:
    return " ".join(text.split())


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def caption_json(candidates: Sequence[Candidate], top: int = 1) -> dict[str, object]:
    """The best caption with its score and confidence, and with `top` above 1 all of the candidates."""
    described = [
        {"caption": one_line(each.text), "score": rounded(each.score), "confidence": rounded(each.confidence)}
        for each in candidates
    ]
    return {**described[0], "candidates": described} if top > 1 else described[0]
