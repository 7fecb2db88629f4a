"""What a data set holds and what is wrong with it, found before any training."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from captioner.datasets.records import Dataset
from captioner.metrics.tokenizer import tokenize
from captioner.pictures.loading import ImageError, load_image
from captioner.pictures.names import world_name
from captioner.pictures.preprocessing import load_ahead
from captioner.text.vocabulary import MAX_CAPTION_TOKENS, Vocabulary

Place = tuple[str, Path]  # A split, and a picture in it.


@dataclass(frozen=True)
class SplitSurvey:
    pictures: int
    lengths: list[int]  # Of each caption in tokens, shortest first.
    coverage: float  # The share of its tokens that the vocabulary has.


@dataclass(frozen=True)
class Survey:
    splits: dict[str, SplitSurvey]
    words: int  # In the vocabulary that training builds by default.
    too_long: list[Path]  # The picture of each caption that training leaves out.
    missing: list[Path]
    broken: list[ImageError]
    shared: list[list[Place]]  # Each list is one picture, or copies of it, in more than one split.


def survey(dataset: Dataset, open_pictures: bool = True) -> Survey:
    tokens = {
        split: [(record.path, tokenize(caption)) for record in records for caption in record.captions]
        for split, records in dataset.splits.items()
    }
    vocabulary = Vocabulary.build(words for _, words in tokens.get("train", []) if len(words) <= MAX_CAPTION_TOKENS)
    splits = {}
    for split, captions in tokens.items():
        counts = Counter(word for _, words in captions for word in words)
        known = sum(count for word, count in counts.items() if word in vocabulary)
        lengths = sorted(len(words) for _, words in captions)
        splits[split] = SplitSurvey(len(dataset.splits[split]), lengths, known / max(counts.total(), 1))
    too_long = [path for path, words in tokens.get("train", []) if len(words) > MAX_CAPTION_TOKENS]

    places = [(split, record.path) for split, records in dataset.splits.items() for record in records]
    exists = {path: os.path.isfile(path) for _, path in places}  # noqa: PTH113 - Path's raises on an overlong name.
    paths = [path for path in exists if exists[path] and open_pictures]
    opened = load_ahead(_fingerprint, paths)
    results = dict(tqdm(opened, "Opening pictures", len(paths), leave=False, disable=None, delay=1))
    return Survey(
        splits,
        len(vocabulary.words),
        too_long,
        missing=[path for path in exists if not exists[path]],
        broken=[result for result in results.values() if isinstance(result, ImageError)],
        shared=_shared(places, {path: result for path, result in results.items() if isinstance(result, bytes)}),
    )


def _fingerprint(path: Path) -> bytes:
    """A hash of the pixels, which a copy keeps when it is renamed or its metadata is edited."""
    return hashlib.sha256(load_image(path, (32, 32)).tobytes()).digest()


def _shared(places: list[Place], fingerprints: Mapping[Path, bytes]) -> list[list[Place]]:
    copies: dict[object, list[Place]] = defaultdict(list)
    for split, path in places:
        copies[fingerprints.get(path, path)].append((split, path))
        if name := world_name(path.name):
            copies[name].append((split, path))
    groups = dict.fromkeys(tuple(group) for group in copies.values() if len({split for split, _ in group}) > 1)
    return [list(group) for group in groups]
