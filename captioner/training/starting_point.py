"""The model that a new run starts from: random weights, or another model's."""

from collections import Counter
from itertools import chain

import torch

from captioner.decoders import build_decoder
from captioner.encoders.extraction import Extractor
from captioner.model.model import Model, Standardizer
from captioner.text.vocabulary import END, Vocabulary
from captioner.training.config import Config
from captioner.training.training_set import TrainingSet

STATISTICS_IMAGES = 512


@torch.no_grad()
def starting_model(config: Config, corpus: TrainingSet, extractor: Extractor, parent: Model | None) -> Model:
    captions = list(chain.from_iterable(corpus.captions))
    vocabulary = Vocabulary.build(captions, config.trainer.min_word_count)
    max_length = max(map(len, captions))
    if parent:
        # Rewards cannot teach a word that is never drawn, so self-critical training adds none.
        learns_words = config.objective.name == "cross_entropy"
        vocabulary = parent.vocabulary.extended(vocabulary) if learns_words else parent.vocabulary
        max_length = max(max_length, parent.max_length)

    torch.manual_seed(config.seed)
    shape = extractor.encoder.spec.shape
    decoder = build_decoder(config.decoder, len(vocabulary), shape)
    if parent:
        standardizer, old = parent.standardizer, parent.decoder.embedding
        # A new word starts as an average rare word, plus its random start at a small scale.
        weight = old.weight[len(old.weight) // 2 :].mean(0) + 0.3 * decoder.embedding.weight[len(old.weight) :]
        bias = old.bias.median().expand(len(weight))
        grown = {"embedding.weight": torch.cat([old.weight, weight]), "embedding.bias": torch.cat([old.bias, bias])}
        decoder.load_state_dict(parent.decoder.state_dict() | grown)
    else:
        standardizer = Standardizer(shape)
        standardizer.fit(extractor.features(corpus.train[:: -(-len(corpus.train) // STATISTICS_IMAGES)]))
        # Start at the words' frequencies, so that no updates are spent learning that "a" is common.
        counts = Counter(chain.from_iterable(captions))
        ids, amounts = torch.tensor([END, *vocabulary.encode(counts)]), torch.tensor([len(captions), *counts.values()])
        frequencies = torch.ones(len(vocabulary), dtype=torch.long).index_add_(0, ids, amounts).log()
        decoder.embedding.bias.copy_(frequencies - frequencies.mean())

    trained_on = torch.tensor(sorted(corpus.seen))
    return Model(
        extractor.encoder, standardizer, decoder, config.decoder, vocabulary, max_length, config.data, trained_on
    )
