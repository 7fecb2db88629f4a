"""How to choose a caption's words."""

from dataclasses import dataclass

from captioner.errors import CaptionerError, Setting
from captioner.text.vocabulary import MAX_CAPTION_TOKENS

MAX_WIDTH = 256
LAST_RESORT = -1e4  # The cost of ending too soon, in log-probability: paid only when every word is forbidden.


@dataclass(frozen=True, kw_only=True)
class Decoding:
    beam: int = 3
    top: int = 1  # How many candidates to give. The beam widens to it.
    length_penalty: float = 0.3  # Captions are ranked by log-probability / length ** length_penalty.
    min_length: int = 1  # In words, the prefix included.
    max_length: int | None = None  # None takes the length of the model's longest training caption.
    no_repeat_ngram: int = 0  # No run of this many words occurs twice. 0 turns this rule off.
    prefix: str = ""
    style: str | None = None  # One of those that the model learnt. None takes its default.
    sample: bool = False  # Draw the words at random instead of searching.
    temperature: float = 1.0
    top_k: int = 0  # Draw from the k likeliest words. 0 draws from all.
    top_p: float = 1.0  # Draw from the fewest words whose probabilities reach p.
    seed: int = 0

    def __post_init__(self) -> None:
        ranges = {
            "beam": (1, MAX_WIDTH),
            "top": (1, MAX_WIDTH),
            "length_penalty": (0, 5),
            "max_length": (1, MAX_CAPTION_TOKENS),
            "min_length": (1, MAX_CAPTION_TOKENS),
            "no_repeat_ngram": (0, MAX_CAPTION_TOKENS),
            "temperature": (0.01, 100),
            "top_k": (0, 10**9),
            "top_p": (0.001, 1),
            "seed": (0, 2**32 - 1),
        }
        for name, (low, high) in ranges.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise CaptionerError(Setting(name), f" must be from {low} to {high}, not {value}")
        if self.max_length and self.min_length > self.max_length:
            raise CaptionerError(
                Setting("min_length", self.min_length), " is more than ", Setting("max_length", self.max_length)
            )
        for name in ("temperature", "top_k", "top_p"):
            if not self.sample and getattr(self, name) != getattr(Decoding, name):
                raise CaptionerError(Setting(name), " shapes random draws, so it needs ", Setting("sample", True))

    @property
    def width(self) -> int:
        return self.top if self.sample else max(self.beam, self.top)
