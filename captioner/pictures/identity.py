"""The one meaning of "the same picture": it looks the same, or it has the same COCO or Flickr8k name."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from captioner.paths import cache_root
from captioner.pictures.appearance import BYTES, HASH, SKETCH, Appearances, look_alike
from captioner.pictures.digests import measure_files
from captioner.pictures.loading import ImageError
from captioner.pictures.names import world_name

Indices = NDArray[np.intp]
NEIGHBOURS = 8


class Identity(NamedTuple):
    digest: str  # The file's SHA-256.
    appearance: bytes
    name: str | None  # One that means this photo in every data set, whatever was done to it.

    def format_1_marks(self) -> list[int]:
        return _marks(list(filter(None, (self.digest, self.name)))).tolist()


def identify(paths: Sequence[Path]) -> list[Identity | ImageError]:
    """Each picture's identity, or why its file cannot be read. Only new and changed files are read."""
    return [
        content if isinstance(content, ImageError) else Identity(*content, world_name(path.name))
        for path, content in zip(paths, measure_files(paths, cache_root()), strict=True)
    ]


def group_twins(pictures: Sequence[Identity | ImageError]) -> list[int]:
    """For each picture, the index of the first one in its group of twins. An unreadable picture is alone."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    readable = {index: picture for index, picture in enumerate(pictures) if isinstance(picture, Identity)}
    first_named: dict[str | int, int] = {}
    groups = np.arange(len(pictures))
    for index, picture in readable.items():
        groups[index] = first_named.setdefault(picture.name or index, index)

    indices, appearances = np.array(list(readable), np.intp), _stack(list(readable.values()))
    for ones, others in _matches(appearances, appearances):
        links = groups[indices[ones]], groups[indices[others]]
        if (links[0] != links[1]).any():
            graph = coo_array((np.ones(len(ones), bool), links), shape=(len(pictures), len(pictures)))
            groups = connected_components(graph, directed=False)[1][groups]
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[group_of].tolist()


class SeenPictures:
    """The pictures that a model was trained on, in at most 32 bytes each. `a | b` holds those of both."""

    def __init__(self, marks: ArrayLike = (), appearances: ArrayLike = ()) -> None:
        """`marks` stand for names, and in a model file of format 1, which has no appearances, for digests too."""
        self.marks = np.unique(np.asarray(marks, np.int64))
        rows = np.ascontiguousarray(appearances, np.uint8).reshape(-1, BYTES)
        self.appearances = np.unique(rows.view(f"V{BYTES}")).view(np.uint8).reshape(-1, BYTES)

    @classmethod
    def of(cls, pictures: Sequence[Identity]) -> "SeenPictures":
        return cls(_marks([picture.name for picture in pictures if picture.name]), _stack(pictures))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "SeenPictures":
        return cls(arrays["trained_on"], arrays.get("trained_on_appearances", ()))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"trained_on": self.marks, "trained_on_appearances": self.appearances}

    def __or__(self, other: "SeenPictures") -> "SeenPictures":
        return SeenPictures(np.append(self.marks, other.marks), np.vstack([self.appearances, other.appearances]))

    def contains(self, pictures: Sequence[Identity]) -> list[bool]:
        """For each picture, whether it or a twin was seen. Ask about all of them in one call."""
        seen = np.isin(_marks([picture.digest for picture in pictures]), self.marks)
        seen |= np.isin(_marks([picture.name or picture.digest for picture in pictures]), self.marks)
        for asked, _ in _matches(_stack(pictures), self.appearances):
            seen[asked] = True
        return seen.tolist()


def _marks(texts: Sequence[str]) -> NDArray[np.int64]:
    return np.frombuffer(b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in texts), ">i8").astype(np.int64)


def _stack(pictures: Sequence[Identity]) -> Appearances:
    return np.frombuffer(b"".join(picture.appearance for picture in pictures), np.uint8).reshape(-1, BYTES)


def _matches(asked: Appearances, known: Appearances) -> Iterator[tuple[Indices, Indices]]:
    """Pairs of rows that look alike, found without comparing every pair. A pair may come several times.

    Hashes that differ in five bits or fewer agree on three of their eight bytes. So for each choice of three bytes,
    the known pictures are sorted by them, and each asked one is compared with its neighbours that agree on them.
    The number of neighbours is fixed, so a crowd of similar pictures, such as a video's frames, costs no more each.
    """
    if not (len(asked) and len(known)):
        return
    for turn, hash_bytes in enumerate(combinations(range(HASH.stop), 3)):
        # Within a crowd, the sketch brings the most alike together, and another part of it does so in each turn.
        columns = [*hash_bytes, *np.roll(np.arange(SKETCH.start, SKETCH.stop), turn)[:5]]
        asked_keys, known_keys = (rows.take(columns, 1).view(">u8")[:, 0].astype(np.uint64) for rows in (asked, known))
        asked_order, known_order = np.argsort(asked_keys), np.argsort(known_keys)
        asked_keys, known_keys = asked_keys[asked_order], known_keys[known_order]
        places = np.searchsorted(known_keys, asked_keys)
        pairs = []
        for offsets in (range(NEIGHBOURS), range(-1, -NEIGHBOURS - 1, -1)):
            active = np.arange(len(asked))
            for offset in offsets:
                neighbours = (places[active] + offset) % len(known)
                agree = asked_keys[active] >> 40 == known_keys[neighbours] >> 40
                active = active[agree]
                ones, others = asked_order[active], known_order[neighbours[agree]]
                alike = look_alike(asked[ones], known[others])
                pairs.append((ones[alike], others[alike]))
        yield np.concatenate([ones for ones, _ in pairs]), np.concatenate([others for _, others in pairs])
