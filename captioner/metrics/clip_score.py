"""CLIPScore and RefCLIPScore (Hessel et al. 2021): how near CLIP puts a caption to its picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from captioner.metrics.metric import Metric
from captioner.metrics.ngrams import Floats
from captioner.metrics.result import short_hash

if TYPE_CHECKING:
    from captioner.encoders.clip import Clip
    from captioner.pictures.sources import Picture

PROMPT = "A photo depicts "  # Before captions and references alike.
STRETCH = 2.5  # The paper's w. Cosines seldom pass 0.4, so this spreads them from 0 to 1.


class ClipScore:
    def __init__(self, clip: "Clip", pictures: Sequence["Picture"], references: Sequence[Sequence[str]] | None) -> None:
        self._clip = clip
        self._pictures, self.picture_digests = clip.embed_pictures(pictures)
        self._references = []
        if references:
            vectors = self._embed([text for group in references for text in group])
            self._references = np.split(vectors, np.cumsum([len(group) for group in references])[:-1])
        self.signature = f"clip:{clip.name}|pictures:{short_hash(sorted(self.picture_digests))}"

    def metrics(self, captions: Sequence[str]) -> list[Metric]:
        vectors = self._embed(captions)
        to_picture = STRETCH * np.maximum((vectors * self._pictures).sum(axis=1), 0)
        metrics = [Metric.mean("CLIPScore", to_picture)]
        if self._references:
            nearest = [(group @ vector).max() for group, vector in zip(self._references, vectors, strict=True)]
            to_reference = np.maximum(nearest, 0)
            total = to_picture + to_reference
            metrics.append(Metric.mean("RefCLIPScore", 2 * to_picture * to_reference / np.where(total > 0, total, 1)))
        return metrics

    def _embed(self, texts: Sequence[str]) -> Floats:
        return self._clip.embed_texts([PROMPT + text for text in texts])
