"""A run's settings, checked: the typed form of `conf/config.yaml`. Nothing here imports torch."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from captioner.datasets.source import DataSource
from captioner.decoding.options import MAX_WIDTH
from captioner.errors import CaptionerError, describe_invalid
from captioner.paths import expand_home, locate_model


def _absolute(path: Path) -> Path:
    """So that a run can be resumed and evaluated from any folder."""
    return expand_home(path).absolute()


UPDATES_BETWEEN_VALIDATIONS = 30  # At least: a few pictures make an epoch of a single update.
Location = Annotated[Path, AfterValidator(_absolute)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """The defaults are in `conf/`. One given here is for stored runs that lack the setting, and means what they did."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class EncoderConfig(Settings):
    name: str
    file: Location | None
    size: Annotated[int, Field(ge=32, le=1024)] | None
    finetune_stages: NonNegativeInt
    learning_rate: PositiveFloat
    channels: Literal["auto", "all"] | Annotated[int, Field(ge=8)] = "all"


class ObjectiveConfig(Settings):
    adjective_dropout: Share = 0.0
    phrase_dropout: Share = 0.0
    species_dropout: Share = 0.0


class CrossEntropyConfig(ObjectiveConfig):
    name: Literal["cross_entropy"]
    label_smoothing: Share
    word_dropout: Share
    scheduled_sampling: Annotated[float, Field(ge=0, le=1)]


class SelfCriticalConfig(ObjectiveConfig):
    name: Literal["self_critical"]
    samples: Annotated[int, Field(ge=2, le=MAX_WIDTH)]
    temperature: Annotated[float, Field(ge=0.1, le=2)]
    cider: NonNegativeFloat = 1.0
    min_references: PositiveInt = 1
    true_object: NonNegativeFloat = 0.0
    false_object: NonNegativeFloat = 0.0
    synonyms: Location | None = None
    cross_entropy: NonNegativeFloat = 0.0


class TrainerConfig(Settings):
    epochs: PositiveInt | None
    batch_size: PositiveInt | None
    min_word_count: PositiveInt | None
    learning_rate: PositiveFloat | None
    warmup: Share
    weight_decay: NonNegativeFloat | None
    clip_norm: PositiveFloat
    accumulate: PositiveInt
    average: Share
    patience: PositiveInt | None
    captions_per_image: PositiveInt
    min_captions: PositiveInt = 1
    val_images: PositiveInt
    val_beam: Annotated[int, Field(ge=1, le=MAX_WIDTH)]
    checkpoint_minutes: NonNegativeFloat
    workers: NonNegativeInt | None
    validate_every: PositiveInt | None = 1
    keep: Literal["best", "last"] = "best"
    matching_steps: NonNegativeInt = 0
    muon: bool = False


class Config(Settings):
    output_dir: Location
    init_from: Annotated[Path, AfterValidator(locate_model), AfterValidator(_absolute)] | None
    plugin: Location | None = None
    grounding: bool | None = False
    default_style: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    device: str
    precision: Literal["auto", "fp32", "bf16"]
    data: Annotated[DataSource, AfterValidator(lambda source: replace(source, root=_absolute(source.root)))]
    encoder: EncoderConfig
    decoder: dict[str, Any]  # Each decoder checks its own options.
    objective: Annotated[CrossEntropyConfig | SelfCriticalConfig, Field(discriminator="name")]
    trainer: TrainerConfig

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> "Config":
        try:
            config = cls.model_validate(settings)
        except ValidationError as error:
            message = describe_invalid(error)
            raise CaptionerError(message.replace(".cross_entropy.", ".").replace(".self_critical.", ".")) from error
        if config.objective.name == "self_critical" and not config.init_from:
            raise CaptionerError("objective=self_critical improves a trained model: name one with init_from=MODEL")
        return config

    def scale_to(self, captions: int, *, familiar: bool = False) -> None:
        """Fill in the settings that were left to the size of the data. An epoch has so many captions.

        `familiar` says that the model of `init_from` knows such pictures and words, and so has much to lose.
        """
        trainer = self.trainer
        recurrent = "cell" in self.decoder  # These learn more slowly than a Transformer.
        if self.objective.name == "self_critical":
            epochs, updates, learning_rate = 4.0, 0.0, 3e-4 if recurrent else 1.5e-4
            batch_size = math.sqrt(captions)
        else:
            batch_size = max(min(math.sqrt(captions), 75), captions / 400)
            epochs = max(8 * (10_000 / captions) ** 0.35, 10 if recurrent else 8) if captions > 1000 else 18
            updates, learning_rate = 300, 2e-3 if recurrent else 1.5e-3
            if familiar:
                epochs, updates, learning_rate = 6, 30, min(max(5e-4 * math.sqrt(captions / 1000), 2e-4), 5e-4)
            elif self.init_from:
                epochs, updates, learning_rate = 6, 250, 1e-3
        trainer.learning_rate = trainer.learning_rate or learning_rate
        trainer.batch_size = trainer.batch_size or min(max(round(batch_size), 16), 256)
        steps = max(captions // trainer.batch_size, 1)  # In an epoch.
        # What a model learns depends on its number of updates, so a small set is gone through many times.
        if trainer.validate_every is None:
            trainer.validate_every = 1 if trainer.epochs else -(-UPDATES_BETWEEN_VALIDATIONS // steps)
        trainer.epochs = trainer.epochs or max(round(epochs), math.ceil(updates / steps))
        if trainer.weight_decay is None:  # A new model forgets in about three epochs; a trained one should keep more.
            trainer.weight_decay = 0.1 if self.init_from else min(round(200 * trainer.batch_size / captions, 2), 0.5)

        small = captions < 20_000  # Its many passes need more noise, or they would learn it by heart.
        if self.decoder.get("dropout", 0) is None:
            self.decoder["dropout"] = (0.3 if recurrent else 0.25) if small else 0.1
