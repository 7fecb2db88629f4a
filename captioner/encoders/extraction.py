"""Getting a data set's features from an encoder: through the cache when it is frozen, afresh when it is learning."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from captioner.datasets.samples import Sample
from captioner.encoders.encoder import PICTURES_AT_ONCE, Encoder
from captioner.encoders.feature_cache import FeatureCache
from captioner.encoders.features import Features
from captioner.encoders.graph import encoder_graph, graph_precision
from captioner.graph_cache import NoGraphError
from captioner.paths import cache_root
from captioner.pictures.loading import ImageError
from captioner.runtime import Runtime
from captioner.sessions import open_session

log = logging.getLogger(__name__)
FEWEST_WEIGHTS_TO_TRACE = 1_000_000  # torch runs a smaller network on thousands of pictures in the time of its trace.


class Extractor:
    def __init__(self, encoder: Encoder, runtime: Runtime, finetune_stages: int = 0) -> None:
        self.encoder, self.runtime = encoder, runtime
        # Rounding costs a frozen encoder accuracy, so it is in bfloat16 only on a CPU, and only on request.
        as_asked = finetune_stages or (runtime.device.type == "cpu" and not runtime.uses_onnx)
        self.encoder_runtime = runtime if as_asked else Runtime(runtime.device)
        self.preprocessing = encoder.spec.preprocessing
        self.cache: FeatureCache | None = None
        self.session = _fast_session(encoder) if runtime.uses_onnx and not finetune_stages else None
        if finetune_stages:
            encoder.unfreeze(finetune_stages, runtime)
            return
        precision = graph_precision(encoder) if self.session else self.encoder_runtime.precision
        key = f"{encoder.spec.name}-{encoder.fingerprint()[:16]}-{precision}"
        self.cache = FeatureCache(cache_root(), key, encoder.spec.shape)
        if not self.session:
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
        if not self.session:
            return self.encoder.extract(pixels, self.encoder_runtime)
        parts = [self.session.run(None, {"pixels": part.numpy()}) for part in pixels.split(PICTURES_AT_ONCE)]
        whole = Features(*(torch.from_numpy(np.concatenate(each)) for each in zip(*parts, strict=True)))
        return whole.narrowed(self.encoder.narrowing).rounded()


def _fast_session(encoder: Encoder) -> Any:
    """The encoder on ONNX Runtime, or None. A fine-tuned one would need a new trace whenever its run saved it."""
    if encoder.changed or sum(weight.numel() for weight in encoder.parameters()) < FEWEST_WEIGHTS_TO_TRACE:
        return None
    try:
        return open_session(encoder_graph(encoder))
    except NoGraphError as error:
        log.warning("The encoder runs in torch, which is slower: %s", error)
        return None
