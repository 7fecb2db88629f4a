"""Captioning pictures: what the Python API and the commands share, whatever runs the model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, overload

from PIL import Image
from tqdm import tqdm

from captioner.datasets.samples import Sample
from captioner.datasets.source import DataSource
from captioner.datasets.split_choice import SplitChoice
from captioner.decoding.captions import Caption
from captioner.decoding.options import Decoding
from captioner.errors import CaptionerError
from captioner.pictures.identity import SeenPictures
from captioner.pictures.loading import ImageError, Source
from captioner.pictures.preprocessing import Pixels, Preprocessing, batched, load_ahead
from captioner.pictures.sources import Picture, as_source, is_one_picture

PathLike = str | os.PathLike[str]
AnyPicture = TypeVar("AnyPicture", bound=Picture)
DEFAULTS = Decoding()
BEAMS_AT_ONCE = 384


class Captioner(ABC):
    """Made by `load`."""

    attends: bool  # Whether `explain` gives attention.
    data: DataSource | None  # What the first model was last trained on.
    split: SplitChoice  # How its splits were made.
    preprocessings: Sequence[Preprocessing]  # One for each encoder.
    pictures_at_once: int
    batches_at_once = 1
    styles: Sequence[str] = ()  # Those that it can write in, with its default first.

    @overload
    def caption(self, pictures: Picture, options: Decoding = DEFAULTS) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def caption(self, pictures: Iterable[Picture], options: Decoding = DEFAULTS) -> list[str]: ...

    def caption(self, pictures: Picture | Iterable[Picture], options: Decoding = DEFAULTS) -> str | list[str]:
        """The best caption of a picture, or of each of several. A bad picture raises `ImageError`.

        A picture is a path, a file's bytes, a binary file object, a Pillow image or a NumPy array.
        """
        texts = [candidates[0].text for candidates in self._candidates(pictures, options)]
        return texts[0] if is_one_picture(pictures) else texts

    def stream(
        self, pictures: AnyPicture | Iterable[AnyPicture], options: Decoding = DEFAULTS, *, explain: bool = False
    ) -> Iterator[tuple[AnyPicture, list[Caption] | ImageError]]:
        """Each picture with its candidates, best first, or with its error. In order, and in constant memory.

        `explain` adds each word's probability and attention to the best candidate.
        """

        def preprocess(source: Source) -> list[Pixels]:
            return [preprocessing.pixels(source) for preprocessing in self.preprocessings]

        def take(picture: Picture) -> Source | list[Pixels] | ImageError:
            """The caller may reuse or close its object as soon as the next one is asked for."""
            try:
                source = as_source(picture)
                return preprocess(source) if isinstance(source, Image.Image) else source
            except ImageError as error:
                return error

        def finish(pair: tuple[Any, Source | list[Pixels] | ImageError]) -> list[Pixels] | ImageError:
            _, taken = pair
            return taken if isinstance(taken, list | ImageError) else preprocess(taken)

        def caption_batch(batch: list[tuple[Any, list[Pixels] | ImageError]]) -> list[tuple[Any, Any]]:
            good = [pixels for _, pixels in batch if not isinstance(pixels, ImageError)]
            captions = iter(self._caption_pixels(good, options, explain) if good else [])
            return [(one, pixels if isinstance(pixels, ImageError) else next(captions)) for (one, _), pixels in batch]

        if not isinstance(options, Decoding):
            raise CaptionerError(f"options must be like captioner.Decoding(beam=5), not {options!r:.80}")
        self.check(options, explain=explain)
        several: Any = [pictures] if is_one_picture(pictures) else pictures
        size = min(_batch_size(options), self.pictures_at_once)
        batches = batched(load_ahead(finish, ((picture, take(picture)) for picture in several), 2 * size), size)
        if self.batches_at_once == 1:
            yield from chain.from_iterable(map(caption_batch, batches))
            return
        for _, results in load_ahead(caption_batch, batches, self.batches_at_once):
            assert not isinstance(results, ImageError)
            yield from results

    def caption_samples(
        self, samples: Sequence[Sample], options: Decoding = DEFAULTS, *, explain: bool = False
    ) -> Iterator[Caption]:
        """The best caption of each of a data set's pictures, after `prepare`."""
        progress = tqdm(samples, "Captioning", unit="picture", leave=False, disable=None)
        for batch in batched(progress, _batch_size(options)):
            yield from (candidates[0] for candidates in self._caption_samples(batch, options, explain))

    def _candidates(
        self, pictures: Picture | Iterable[Picture], options: Decoding, explain: bool = False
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
    def trained_on(self) -> SeenPictures:
        """Every picture that any of the models was trained on."""

    @abstractmethod
    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        """Each picture's candidates. A picture is its pixels for each of `preprocessings`."""

    @abstractmethod
    def _caption_samples(self, batch: list[Sample], options: Decoding, explain: bool) -> list[list[Caption]]: ...


def _batch_size(options: Decoding) -> int:
    return max(1, min(128, BEAMS_AT_ONCE // options.width))
