"""From a picture to the pixels that an encoder takes: the one path for training and captioning."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from annotated_types import Interval
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from captioner.pictures.loading import ImageError, Source, load_image, open_picture_file

Pixels = NDArray[np.uint8]
Side = Annotated[int, Interval(ge=32, le=1024)]
Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Preprocessing:
    size: Side
    interpolation: Literal["bilinear", "bicubic"]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def pixels(self, picture: Source) -> Pixels:
        """The whole picture squashed to a square, (size, size, 3): a crop would hide what captions speak of."""
        size = (self.size, self.size)
        return np.asarray(load_image(picture, size).resize(size, Image.Resampling[self.interpolation.upper()]))

    def verified_pixels(self, path: Path, digest: str) -> Pixels:
        """The same, from bytes that have this SHA-256. A file that has changed raises `ImageError`."""
        with open_picture_file(path) as encoded:
            if encoded.digest() != digest:
                raise ImageError(f"{path}: it changed while it was being read; run the command again")
            return self.pixels(encoded)

    def find_bad(self, pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        """Those of the pictures, given by digest, that cannot be loaded."""
        loaded = load_ahead(lambda digest: self.verified_pixels(pictures[digest], digest), pictures)
        progress = tqdm(loaded, "Checking", len(pictures), unit="picture", leave=False, disable=None)
        return {digest: result for digest, result in progress if isinstance(result, ImageError)}


def load_ahead(
    load: Callable[[Item], Loaded], items: Iterable[Item], ahead: int = 64
) -> Iterator[tuple[Item, Loaded | ImageError]]:
    """Load in threads and yield in order, holding only `ahead` items. A bad picture yields its error."""
    pending: deque[tuple[Item, Future[Loaded]]] = deque()

    def oldest() -> tuple[Item, Loaded | ImageError]:
        item, future = pending.popleft()
        try:
            return item, future.result()
        except ImageError as error:
            return item, error

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        for item in items:
            pending.append((item, pool.submit(load, item)))
            if len(pending) >= ahead:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """`itertools.batched`, which Python 3.11 lacks."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
