"""A whole captioning model: all that goes from a picture to words."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from captioner.datasets.source import DataSource
from captioner.datasets.split_choice import SplitChoice
from captioner.decoders.contract import Decoder, Memory
from captioner.decoders.grounding import HINTS, ConceptShape, Grounded
from captioner.decoders.registry import build_decoder
from captioner.encoders.encoder import Encoder
from captioner.encoders.features import Features, FeatureShape
from captioner.model.language import Language
from captioner.pictures.identity import SeenPictures
from captioner.text.vocabulary import Vocabulary

# The standard deviations of the grid and of the pooled vector, for an encoder of 2,048 channels. Adam moves every
# weight by about as much, so a layer that read so many features at unit variance would swing far faster than the rest.
SPREADS = (0.1, 0.2)


class Standardizer(nn.Module):
    """Centres features and scales them to a spread that fits their number, so that one recipe suits any encoder."""

    grid_mean: Tensor
    pooled_mean: Tensor
    scales: Tensor

    def __init__(self, shape: FeatureShape) -> None:
        super().__init__()
        self.register_buffer("grid_mean", torch.zeros(shape.channels))
        self.register_buffer("pooled_mean", torch.zeros(shape.pooled))
        self.register_buffer("scales", torch.ones(2))

    def fit(self, sample: Features, cnn_channels: int) -> None:
        """`cnn_channels` is the grid's width before any narrowing."""
        widths = (len(self.grid_mean), cnn_channels)
        for index, (values, mean) in enumerate(zip(sample, (self.grid_mean, self.pooled_mean), strict=True)):
            rows = values.flatten(0, -2).float().to(mean.device)
            mean.copy_(rows.mean(0))
            # One scale for all channels: a scale for each would blow up those that seldom fire.
            spread = min(SPREADS[index] * 2048 / widths[index], 1)
            self.scales[index] = spread / (rows - mean).std().clamp_min(1e-4)

    def forward(self, features: Features) -> Features:
        return Features(
            (features.grid - self.grid_mean).mul_(self.scales[0]),
            (features.pooled - self.pooled_mean).mul_(self.scales[1]),
        )


@dataclass
class Model:
    encoder: Encoder
    standardizer: Standardizer
    decoder: Decoder
    architecture: dict[str, Any]  # The decoder's name and options.
    language: Language
    data: DataSource | None  # What it was last trained on.
    trained_on: SeenPictures  # Every picture that it was ever trained on.
    split: SplitChoice = field(default_factory=SplitChoice)  # Of `data`.

    @property
    def vocabulary(self) -> Vocabulary:
        return self.language.vocabulary

    @property
    def concept_shape(self) -> ConceptShape | None:
        return self.decoder.concepts.shape if isinstance(self.decoder, Grounded) else None

    def remember(self, features: Features) -> Memory:
        return self.decoder.remember(self.standardizer(features.to(self.standardizer.scales.device)))

    def move_decoder(self, device: torch.device) -> None:
        """The encoder moves when it is frozen or unfrozen."""
        self.standardizer.to(device)
        self.decoder.to(device)

    def freeze_decoder(self) -> None:
        """Make it as fast as it can be, at the price of being unable to train or save it."""
        if isinstance(self.decoder, Grounded):
            self.decoder.freeze()


def new_decoder(
    architecture: Mapping[str, Any], words: int, shape: FeatureShape, concepts: ConceptShape | None, plugin: Path | None
) -> Decoder:
    """With fresh weights, and grounded if there are concepts."""
    if concepts is None:
        return build_decoder(architecture, words, shape, plugin)
    return Grounded(build_decoder(architecture, words, replace(shape, hints=HINTS), plugin), shape, concepts)
