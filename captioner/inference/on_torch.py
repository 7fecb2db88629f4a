"""A model, or an ensemble, run by torch."""

import operator
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import torch

from captioner.datasets.samples import Sample
from captioner.decoding.captions import Caption, Request
from captioner.decoding.decode import decode
from captioner.decoding.options import Decoding
from captioner.encoders.extraction import Extractor
from captioner.encoders.features import Features
from captioner.errors import CaptionerError
from captioner.inference.base import Captioner
from captioner.model.file import load_model
from captioner.model.model import Model
from captioner.pictures.identity import SeenPictures
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Pixels
from captioner.runtime import Runtime


class TorchCaptioner(Captioner):
    def __init__(self, models: Sequence[Model], extractors: Sequence[Extractor]) -> None:
        self.models = models
        self._extractor_of_model = extractors
        self.extractors = list(dict.fromkeys(extractors))
        self.runtime = extractors[0].runtime
        self.attends = any(model.decoder.attends for model in models)
        self.styles = models[0].vocabulary.style_names
        self.data, self.split = models[0].data, models[0].split
        self.preprocessings = [extractor.preprocessing for extractor in self.extractors]
        # On a CPU a batch takes seconds, and an interruption loses it, so it is kept small.
        self.pictures_at_once = 32 if self.runtime.device.type == "cpu" else 128

    @classmethod
    def load(
        cls, paths: Sequence[Path], device: str, precision: str, encoder_file: Path | None, plugin: Path | None = None
    ) -> "TorchCaptioner":
        runtime = Runtime.choose(device, precision)
        if runtime.uses_onnx:  # In bfloat16, a caption would depend on the rest of its batch.
            runtime = replace(runtime, dtype=torch.float32)
        models = [load_model(path, encoder_file, plugin) for path in paths]
        by_fingerprint: dict[str, Extractor] = {}  # Models with the same encoder run it once between them.
        extractors = []
        for path, model in zip(paths, models, strict=True):
            if model.vocabulary.pieces != models[0].vocabulary.pieces:
                raise CaptionerError(f"{path} and {paths[0]} know different words; train an ensemble on the same data")
            if (fingerprint := model.encoder.fingerprint()) not in by_fingerprint:
                by_fingerprint[fingerprint] = Extractor(model.encoder, runtime)
            extractors.append(by_fingerprint[fingerprint])
            model.encoder = extractors[-1].encoder
            model.freeze_decoder()
            model.move_decoder(runtime.device)
        return cls(models, extractors)

    def check(self, options: Decoding, *, explain: bool = False) -> None:
        Request(options, self.models[0].language)

    def prepare(self, pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        return {digest: error for each in self.extractors for digest, error in each.prepare(pictures).items()}

    def trained_on(self) -> SeenPictures:
        return reduce(operator.or_, (model.trained_on for model in self.models))

    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        features = {
            extractor: extractor.extract(torch.from_numpy(np.stack(pixels)))
            for extractor, pixels in zip(self.extractors, zip(*batch, strict=True), strict=True)
        }
        seeds = [zlib.crc32(pixels[0].data) for pixels in batch] if options.sample else None
        return self._decode(features, options, explain, seeds)

    def _caption_samples(self, batch: list[Sample], options: Decoding, explain: bool) -> list[list[Caption]]:
        return self._decode({extractor: extractor.features(batch) for extractor in self.extractors}, options, explain)

    def _decode(
        self, features: dict[Extractor, Features], options: Decoding, explain: bool, seeds: list[int] | None = None
    ) -> list[list[Caption]]:
        with self.runtime.autocast():
            own = [features[extractor] for extractor in self._extractor_of_model]
            return decode(self.models, own, options, explain=explain, seeds=seeds)
