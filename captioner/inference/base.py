"""Captioning pictures: what the Python API and the commands share, whatever runs the model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

from PIL import Image
from tqdm import tqdm

from captioner.datasets.samples import Sample
from captioner.datasets.source import DataSource
from captioner.decoding.captions import Caption
from captioner.decoding.options import Decoding
from captioner.paths import expand_home
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Pixels, Preprocessing, batched, load_ahead

PathLike = str | os.PathLike[str]
Picture = PathLike | Image.Image
AnyPicture = TypeVar("AnyPicture", bound=Picture)
SINGLE = (str, os.PathLike, Image.Image)
DEFAULTS = Decoding()
BEAMS_AT_ONCE = 384


class Captioner(ABC):
    """Made by `load`."""

    attends: bool  # Whether `explain` gives attention.
    data: DataSource | None  # What the first model was last trained on.
    preprocessings: Sequence[Preprocessing]  # One for each encoder.
    pictures_at_once: int

    @overload
    def caption(self, pictures: Picture, options: Decoding = DEFAULTS) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def caption(self, pictures: Iterable[Picture], options: Decoding = DEFAULTS) -> list[str]: ...

    def caption(self, pictures: Picture | Iterable[Picture], options: Decoding = DEFAULTS) -> str | list[str]:
        """The best caption of a path or Pillow image, or of each of several. A bad picture raises `ImageError`."""
        if isinstance(pictures, SINGLE):
            return self.caption([pictures], options)[0]
        return [candidates[0].text for candidates in self._candidates(pictures, options)]

    def stream(
        self, pictures: AnyPicture | Iterable[AnyPicture], options: Decoding = DEFAULTS, *, explain: bool = False
    ) -> Iterator[tuple[AnyPicture, list[Caption] | ImageError]]:
        """Each picture with its candidates, best first, or with its error. In order, and in constant memory.

        `explain` adds each word's probability and attention to the best candidate.
        """

        def prepare(picture: Picture) -> list[Pixels]:
            source = picture if isinstance(picture, Image.Image) else expand_home(picture)
            return [preprocessing.pixels(source) for preprocessing in self.preprocessings]

        self.check(options, explain=explain)
        several: Any = [pictures] if isinstance(pictures, SINGLE) else pictures
        size = min(_batch_size(options), self.pictures_at_once)
        for batch in batched(load_ahead(prepare, several, 2 * size), size):
            good = [pixels for _, pixels in batch if not isinstance(pixels, ImageError)]
            captions = iter(self._caption_pixels(good, options, explain) if good else [])
            for picture, pixels in batch:
                yield picture, pixels if isinstance(pixels, ImageError) else next(captions)

    def caption_samples(
        self, samples: Sequence[Sample], options: Decoding = DEFAULTS, *, explain: bool = False
    ) -> Iterator[Caption]:
        """The best caption of each of a data set's pictures, after `prepare`."""
        progress = tqdm(samples, "Captioning", unit="picture", leave=False, disable=None)
        for batch in batched(progress, _batch_size(options)):
            yield from (candidates[0] for candidates in self._caption_samples(batch, options, explain))

    def _candidates(
        self, pictures: Iterable[Picture], options: Decoding, explain: bool = False
    ) -> Iterator[list[Caption]]:
        for _, result in self.stream(pictures, options, explain=explain):
            if isinstance(result, ImageError):
                raise result
            yield result

    @abstractmethod
    def check(self, options: Decoding, *, explain: bool = False) -> None:
        """Refuse, by name, what this model cannot do."""

    @abstractmethod
    def prepare(self, pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        """Make the pictures, given by digest, ready for `caption_samples`. Return the ones that are bad."""

    @abstractmethod
    def trained_on(self) -> set[int]:
        """The `identities` of every picture that any of the models was trained on."""

    @abstractmethod
    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        """Each picture's candidates. A picture is its pixels for each of `preprocessings`."""

    @abstractmethod
    def _caption_samples(self, batch: list[Sample], options: Decoding, explain: bool) -> list[list[Caption]]: ...


def _batch_size(options: Decoding) -> int:
    return max(1, min(128, BEAMS_AT_ONCE // options.width))
