"""Captioning pictures with a trained model: the object that the Python API and the commands share."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from captioner.data.features import Features
from captioner.data.images import ImageError
from captioner.data.preprocessing import Pixels, batched, load_ahead
from captioner.data.samples import Sample
from captioner.decoding.captions import Caption, decode
from captioner.decoding.options import Decoding
from captioner.errors import CaptionerError
from captioner.models.extraction import Extractor
from captioner.models.model import Model
from captioner.models.model_file import load_model
from captioner.paths import expand_home
from captioner.runtime import Runtime

PathLike = str | os.PathLike[str]
Picture = PathLike | Image.Image
AnyPicture = TypeVar("AnyPicture", bound=Picture)
SINGLE = (str, os.PathLike, Image.Image)
DEFAULTS = Decoding()
BEAMS_AT_ONCE = 384


def load(
    *models: PathLike, device: str = "auto", precision: str = "auto", encoder_file: PathLike | None = None
) -> "Captioner":
    """Load a model file or a run's folder. Several make an ensemble."""
    if not models:
        raise CaptionerError("name a model file or a run's folder")
    runtime = Runtime.choose(device, precision)
    weights = expand_home(encoder_file) if encoder_file else None
    loaded = [load_model(expand_home(path), weights) for path in models]
    by_fingerprint: dict[str, Extractor] = {}  # Models with the same encoder run it once between them.
    extractors = []
    for path, model in zip(models, loaded, strict=True):
        if model.vocabulary.words != loaded[0].vocabulary.words:
            raise CaptionerError(f"{path} and {models[0]} know different words; train an ensemble on the same data")
        if (fingerprint := model.encoder.fingerprint()) not in by_fingerprint:
            by_fingerprint[fingerprint] = Extractor(model.encoder, runtime)
        extractors.append(by_fingerprint[fingerprint])
        model.encoder = extractors[-1].encoder
        model.move_decoder(runtime.device)
    return Captioner(loaded, extractors)


class Captioner:
    """Made by `load`."""

    def __init__(self, models: Sequence[Model], extractors: Sequence[Extractor]) -> None:
        self.models = models
        self._extractor_of_model = extractors
        self.extractors = list(dict.fromkeys(extractors))
        self.runtime = extractors[0].runtime

    @property
    def attends(self) -> bool:
        return any(model.decoder.attends for model in self.models)

    @overload
    def caption(self, pictures: Picture, options: Decoding = DEFAULTS) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def caption(self, pictures: Iterable[Picture], options: Decoding = DEFAULTS) -> list[str]: ...

    def caption(self, pictures: Picture | Iterable[Picture], options: Decoding = DEFAULTS) -> str | list[str]:
        """The best caption of a path or Pillow image, or of each of several. A bad picture raises `ImageError`."""
        if isinstance(pictures, SINGLE):
            return self.caption([pictures], options)[0]
        texts = []
        for _, result in self.stream(pictures, options):
            if isinstance(result, ImageError):
                raise result
            texts.append(result[0].text)
        return texts

    def stream(
        self, pictures: AnyPicture | Iterable[AnyPicture], options: Decoding = DEFAULTS, *, explain: bool = False
    ) -> Iterator[tuple[AnyPicture, list[Caption] | ImageError]]:
        """Each picture with its candidates, best first, or with its error. In order, and in constant memory.

        `explain` adds each word's probability and attention to the best candidate.
        """

        def prepare(picture: Picture) -> list[Pixels]:
            source = picture if isinstance(picture, Image.Image) else expand_home(picture)
            return [extractor.preprocessing.pixels(source) for extractor in self.extractors]

        several: Any = [pictures] if isinstance(pictures, SINGLE) else pictures
        # On a CPU a batch takes seconds, and an interruption loses it, so it is kept small.
        size = min(_batch_size(options), 32 if self.runtime.device.type == "cpu" else 128)
        for batch in batched(load_ahead(prepare, several, 2 * size), size):
            good = [pixels for _, pixels in batch if not isinstance(pixels, ImageError)]
            captions = iter(self._caption_pixels(good, options, explain) if good else [])
            for picture, pixels in batch:
                yield picture, pixels if isinstance(pixels, ImageError) else next(captions)

    def caption_samples(
        self, samples: Sequence[Sample], options: Decoding = DEFAULTS, *, explain: bool = False
    ) -> Iterator[Caption]:
        """The best caption of each of a data set's pictures, which the extractors have prepared."""
        progress = tqdm(samples, "Captioning", unit="picture", leave=False, disable=None)
        for batch in batched(progress, _batch_size(options)):
            features = {extractor: extractor.features(batch) for extractor in self.extractors}
            yield from (candidates[0] for candidates in self._decode(features, options, explain))

    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        features = {
            extractor: extractor.encoder.extract(torch.from_numpy(np.stack(pixels)), self.runtime)
            for extractor, pixels in zip(self.extractors, zip(*batch, strict=True), strict=True)
        }
        seeds = [zlib.crc32(pixels[0].data) for pixels in batch] if options.sample else None
        return self._decode(features, options, explain, seeds)

    def _decode(
        self, features: dict[Extractor, Features], options: Decoding, explain: bool, seeds: list[int] | None = None
    ) -> list[list[Caption]]:
        with self.runtime.autocast():
            own = [features[extractor] for extractor in self._extractor_of_model]
            return decode(self.models, own, options, explain=explain, seeds=seeds)


def _batch_size(options: Decoding) -> int:
    return max(1, min(128, BEAMS_AT_ONCE // options.width))
