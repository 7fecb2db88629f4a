"""Choosing the pieces of text that a model writes with: whole words where they are common, and parts of the others."""

from collections import Counter
from collections.abc import Iterable

from tokenizers import Tokenizer, models, trainers

RARE_PER_PART = 8  # One part of a word is learnt for this many rare words.
MOST_PARTS = 400


def default_min_count(words: int) -> int:
    """How often a word must occur to stay whole, in a text of so many words. A small set keeps all of its words."""
    return 1 + sum(words > size for size in (5_000, 50_000, 200_000, 500_000))


def choose_pieces(counts: Counter[str], min_count: int | None, whole: Iterable[str] = ()) -> list[str]:
    """Pieces that can spell every one of the counted runs of text, commonest first. Those in `whole` are never cut."""
    min_count = min_count or default_min_count(counts.total())
    kept = {run for run, count in counts.items() if count >= min_count}.union(whole)
    rare = sorted(counts.keys() - kept)
    letters = set("".join(rare))
    learner = Tokenizer(models.BPE())
    size = len(letters) + min(len(rare) // RARE_PER_PART, MOST_PARTS)
    learner.train_from_iterator(rare, trainers.BpeTrainer(vocab_size=size, min_frequency=2, show_progress=False))
    return sorted(kept | letters | learner.get_vocab().keys(), key=lambda piece: (-counts[piece], piece))
