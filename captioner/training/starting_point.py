"""The model that a new run starts from: random weights, or another model's."""

from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from captioner.datasets.records import Record
from captioner.decoders.contract import Decoder
from captioner.decoders.grounding import Grounded
from captioner.encoders.encoder import Encoder
from captioner.encoders.extraction import Extractor
from captioner.encoders.narrowing import fit_narrowing
from captioner.encoders.text_tower import TextTower
from captioner.errors import CaptionerError
from captioner.model.file import read_model_file
from captioner.model.language import Language
from captioner.model.model import Model, Standardizer, new_decoder
from captioner.model.treebank_vocabulary import TreebankVocabulary
from captioner.paths import BUNDLED
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import load_ahead
from captioner.runtime import Runtime
from captioner.text.vocabulary import END, START, Vocabulary
from captioner.training.concepts import ask_tower, find_names, fit_statistics
from captioner.training.config import Config
from captioner.training.matching import tune_matching
from captioner.training.training_set import TrainingSet

STATISTICS_IMAGES = 512
MOST_NEW_TOKENS, MOST_IN_COMMON = 0.25, 0.5
Item = TypeVar("Item")


def new_encoder(config: Config, records: Sequence[Record], runtime: Runtime) -> Encoder:
    """The bundled model's narrowing serves every run over the same encoder, so that they can all share one cache."""
    encoder = Encoder.create(config.encoder.name, config.encoder.file, config.encoder.size)
    channels = config.encoder.channels
    if channels == "all":
        return encoder
    header, tensors = read_model_file(BUNDLED)
    if header.encoder.sha256 == encoder.spec.sha256 and channels in ("auto", header.encoder.shape.channels):
        encoder.narrow(tensors["narrowing"].float())
    elif channels != "auto" and channels < encoder.spec.shape.channels:
        loaded = load_ahead(lambda record: encoder.spec.preprocessing.pixels(record.path), _spread_over(records))
        if len(pixels := [each for _, each in loaded if not isinstance(each, ImageError)]) < 2:
            raise CaptionerError("encoder.channels: there are too few readable pictures to fit it on; set it to all")
        grids = encoder.to(runtime.device).extract(torch.from_numpy(np.stack(pixels)), runtime).grid
        encoder.cpu().narrow(fit_narrowing(grids, channels))
    return encoder


def starting_vocabulary(config: Config, data: TrainingSet, parent: Model | None) -> Vocabulary:
    vocabulary = parent.vocabulary if parent else Vocabulary([])
    # Rewards cannot teach a word that is never drawn, so self-critical training adds none.
    if config.objective.name == "cross_entropy":
        vocabulary = vocabulary.upgraded() if isinstance(vocabulary, TreebankVocabulary) else vocabulary
        names = _given_names(data) if config.grounding else ()
        vocabulary = vocabulary.extended(data.by_style(), config.trainer.min_word_count, names)
    return vocabulary.with_default(config.default_style) if config.default_style else vocabulary


@torch.no_grad()
def starting_model(
    config: Config, data: TrainingSet, vocabulary: Vocabulary, extractor: Extractor, parent: Model | None
) -> Model:
    language = (parent.language if parent else Language()).with_vocabulary(vocabulary)
    captions: list[list[int]] = []
    if config.objective.name == "cross_entropy":
        captions = [vocabulary.encode(text, example.style) for example in data.examples for text in example.captions]
        language = language.allowing(captions)
    spec, meanings = extractor.encoder.spec, None
    if config.grounding:
        known = parent.decoder.concepts if parent and isinstance(parent.decoder, Grounded) else None
        names = find_names(captions, _given_names(data), vocabulary)
        meanings = ask_tower(TextTower(spec.name, extractor.runtime), vocabulary, names, known)

    torch.manual_seed(config.seed)
    concept_shape = meanings.shape(len(vocabulary)) if meanings else None
    decoder = new_decoder(config.decoder, len(vocabulary), spec.shape, concept_shape, config.plugin)
    given = {f"concepts.{name}": value for name, value in meanings._asdict().items()} if meanings else {}
    if parent:
        standardizer = parent.standardizer
        decoder.load_state_dict(parent.decoder.state_dict() | _grown_embedding(decoder, parent, vocabulary) | given)
    else:
        decoder.load_state_dict(given, strict=False)
        standardizer = Standardizer(spec.shape)
        features = extractor.features(_spread_over([example.sample for example in data.examples]))
        standardizer.fit(features, extractor.encoder.network.num_features)
        if isinstance(decoder, Grounded):
            fit_statistics(decoder.concepts, features.pooled, standardizer.pooled_mean * standardizer.scales[1])
        # Start at the words' frequencies, so that no updates are spent learning that "a" is common.
        counts = np.bincount([*chain.from_iterable(captions), *[END] * len(captions)], minlength=len(vocabulary))
        frequencies = torch.from_numpy(np.log(counts + 1))
        decoder.embedding.bias.copy_(frequencies - frequencies.mean())
    if config.trainer.matching_steps and isinstance(decoder, Grounded):
        tune_matching(decoder.concepts, data.examples, vocabulary, extractor, config.trainer.matching_steps)
    return Model(extractor.encoder, standardizer, decoder, config.decoder, language, config.data, data.seen)


@torch.no_grad()
def is_familiar(parent: Model, data: TrainingSet, vocabulary: Vocabulary, extractor: Extractor) -> bool:
    """Whether the captions are mostly in the parent's words, and the pictures not all far to one side of its own."""
    examples = _spread_over(data.examples)
    tokens = np.concatenate([vocabulary.encode(text, one.style) for one in examples for text in one.captions])
    pooled = extractor.features([one.sample for one in examples]).pooled.float().cpu() - parent.standardizer.pooled_mean
    in_common = pooled.mean(0).square().sum() / pooled.square().sum(1).mean()  # The share of how they differ from it.
    few = 1 / len(examples)  # So much is in common by chance.
    return (tokens >= len(parent.vocabulary)).mean() < MOST_NEW_TOKENS and bool(in_common - few < MOST_IN_COMMON)


def _grown_embedding(decoder: Decoder, parent: Model, vocabulary: Vocabulary) -> dict[str, Tensor]:
    """The parent's word vectors and biases, followed by those of the new tokens."""
    weight_name, bias_name = "embedding.weight", "embedding.bias"
    if isinstance(decoder, Grounded):  # Only the free part of a vector is stored.
        weight_name, bias_name = "inner.embedding.parametrizations.weight.original", "inner.embedding.bias"
    old, fresh = parent.decoder.state_dict(), decoder.state_dict()[weight_name]
    known = len(parent.vocabulary)
    # A new word starts as an average rare word, plus its random start at a small scale.
    weight = torch.cat([old[weight_name], old[weight_name][known // 2 :].mean(0) + 0.3 * fresh[known:]])
    for style in vocabulary.styles:
        if style.start >= known:
            weight[style.start] = weight[START]
    bias = torch.cat([old[bias_name], old[bias_name].median().expand(len(vocabulary) - known)])
    return {weight_name: weight, bias_name: bias}


def _given_names(data: TrainingSet) -> list[str]:
    return sorted({name for example in data.examples for name in example.sample.record.names})


def _spread_over(items: Sequence[Item]) -> Sequence[Item]:
    return items[:: -(-len(items) // STATISTICS_IMAGES)]
