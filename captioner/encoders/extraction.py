"""Getting a data set's features from an encoder: through the cache when it is frozen, afresh when it is learning."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from captioner.datasets.samples import Sample
from captioner.encoders.encoder import Encoder
from captioner.encoders.feature_cache import FeatureCache
from captioner.encoders.features import Features
from captioner.paths import cache_root
from captioner.pictures.loading import ImageError
from captioner.runtime import Runtime


class Extractor:
    def __init__(self, encoder: Encoder, runtime: Runtime, finetune_stages: int = 0) -> None:
        self.encoder, self.runtime = encoder, runtime
        # bfloat16 suits a frozen encoder only on a CPU, where `fuse` makes up for its rounding.
        self.encoder_runtime = runtime if finetune_stages or runtime.device.type == "cpu" else Runtime(runtime.device)
        self.preprocessing = encoder.spec.preprocessing
        self.cache: FeatureCache | None = None
        if finetune_stages:
            encoder.unfreeze(finetune_stages, runtime)
        else:
            key = f"{encoder.spec.name}-{encoder.fingerprint()[:16]}-{self.encoder_runtime.precision}"
            self.cache = FeatureCache(cache_root(), key, encoder.spec.shape)
            encoder.freeze(self.encoder_runtime)

    def prepare(self, pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        """Make the pictures, given by digest, ready for `features`. Return the ones that are bad."""
        if self.cache:
            return self.cache.fill(pictures, self.preprocessing, self.extract)
        return self.preprocessing.find_bad(pictures)

    def features(self, samples: Sequence[Sample]) -> Features:
        if self.cache:
            return self.cache.read([sample.digest for sample in samples])
        pixels = np.stack([self.preprocessing.pixels(sample.record.path) for sample in samples])
        return self.extract(torch.from_numpy(pixels))

    def extract(self, pixels: torch.Tensor) -> Features:
        return self.encoder.extract(pixels, self.encoder_runtime)
