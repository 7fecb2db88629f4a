"""What a data set holds and what is wrong with it, found before any training."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from captioner.datasets.records import Record
from captioner.pictures.identity import group_twins, identify
from captioner.pictures.loading import ImageError, load_image
from captioner.pictures.names import world_name
from captioner.pictures.preprocessing import load_ahead
from captioner.text.vocabulary import MAX_CAPTION_TOKENS

Place = tuple[str, Path]  # A split, and a picture in it.


@dataclass(frozen=True)
class SplitSurvey:
    pictures: int
    lengths: list[int]  # Of each caption in words, shortest first.
    coverage: float  # The share of its words that the training captions have too.


@dataclass(frozen=True)
class Survey:
    splits: dict[str, SplitSurvey]
    words: int  # Distinct ones in the training captions.
    too_long: list[Path]  # The picture of each caption that training leaves out.
    missing: list[Path]
    broken: list[ImageError]
    shared: list[list[Place]]  # Each list is one picture, or copies of it, in more than one split.


def survey(
    splits: Mapping[str, Sequence[Record]], tokenize: Callable[[str], list[str]], open_pictures: bool = True
) -> Survey:
    tokens = {
        split: [(record.path, tokenize(caption)) for record in records for caption in record.captions]
        for split, records in splits.items()
    }
    counts = {split: Counter(word for _, words in captions for word in words) for split, captions in tokens.items()}
    vocabulary = counts.get("train", Counter())
    sizes = {}
    for split, captions in tokens.items():
        known = sum(count for word, count in counts[split].items() if word in vocabulary)
        lengths = sorted(len(words) for _, words in captions)
        sizes[split] = SplitSurvey(len(splits[split]), lengths, known / max(counts[split].total(), 1))
    too_long = [path for path, words in tokens.get("train", []) if len(words) > MAX_CAPTION_TOKENS]

    places = [(split, record.path) for split, records in splits.items() for record in records]
    exists = {path: os.path.isfile(path) for _, path in places}  # noqa: PTH113 - Path's raises on an overlong name.
    paths = [path for path in exists if exists[path] and open_pictures]
    opened = load_ahead(lambda path: load_image(path, (1, 1)), paths)
    progress = tqdm(opened, "Opening pictures", len(paths), leave=False, disable=None, delay=1)
    broken = [result for _, result in progress if isinstance(result, ImageError)]
    missing = [path for path in exists if not exists[path]]
    twins = dict(zip(paths, group_twins(identify(paths)), strict=True)) if paths and len(splits) > 1 else {}
    return Survey(sizes, len(vocabulary), too_long, missing, broken, _shared(places, twins))


def _shared(places: Sequence[Place], twins: Mapping[Path, int]) -> list[list[Place]]:
    """A picture that was not opened is known by its name alone."""
    copies: dict[object, list[Place]] = defaultdict(list)
    for split, path in places:
        copies[twins.get(path, world_name(path.name) or path)].append((split, path))
    return [group for group in copies.values() if len({split for split, _ in group}) > 1]
