"""From features to captions as text, for one model or an ensemble."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from captioner.decoding.captions import Caption, spell
from captioner.decoding.options import Decoding
from captioner.decoding.search import rank, search
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.metrics.tokenizer import tokenize
from captioner.model.model import Model
from captioner.text.vocabulary import END, PAD, START


@torch.no_grad()
def decode(
    models: Sequence[Model],
    features: Sequence[Features],
    options: Decoding,
    *,
    explain: bool = False,
    seeds: Sequence[int] | None = None,
) -> list[list[Caption]]:
    """Each image's best `options.top` captions. `features` are each model's; `seeds` are each image's, for sampling."""
    vocabulary = models[0].vocabulary
    prefix = tokenize(options.prefix) if options.prefix else []
    max_length = options.length_limit(max(model.max_length for model in models), len(prefix))

    decoders = [model.decoder for model in models]
    memories = [model.remember(own) for model, own in zip(models, features, strict=True)]
    stepper = Stepper(decoders, memories)
    draws = None
    if options.sample:  # Each image has its own generator, so its caption does not depend on its neighbours.
        generators = [np.random.default_rng([options.seed, seed]) for seed in seeds or range(stepper.images)]
        uniform = np.stack([each.random((options.width, max_length + 1), np.float32) for each in generators])
        draws = torch.from_numpy(uniform).to(stepper.device)
    found = search(stepper, options, max_length, vocabulary.encode(prefix), draws)
    tokens, log_scores = rank(found, options.length_penalty)
    captions = spell(tokens.tolist(), log_scores.tolist(), vocabulary, options.top, prefix)
    if explain:
        explained = _explain([own[0] for own in captions], models, Stepper(decoders, memories))
        captions = [[best, *own[1:]] for best, own in zip(explained, captions, strict=True)]
    return captions


def _explain(captions: Sequence[Caption], models: Sequence[Model], stepper: Stepper) -> list[Caption]:
    """Replay the winning captions for each word's probability and attention, so that search need not carry them."""
    rows = [torch.tensor([START, *models[0].vocabulary.encode(caption.words), END]) for caption in captions]
    tokens = pad_sequence(rows, batch_first=True, padding_value=PAD).unsqueeze(1).to(stepper.device)
    chosen, maps = [], []
    for time in range(tokens.shape[2] - 1):
        chosen.append(stepper.step(tokens[:, :, time : time + 1]).gather(2, tokens[:, :, time + 1 : time + 2]))
        if stepper.attention is not None:
            maps.append(stepper.attention)
    probabilities = torch.cat(chosen, 2)[:, 0].exp().tolist()
    attention = None
    if maps:
        shape = next(model.encoder.spec.shape for model in models if model.decoder.attends)
        attention = torch.cat(maps, 2)[:, 0].unflatten(2, (shape.rows, shape.columns)).float().cpu().numpy()
    return [
        replace(
            caption,
            probabilities=tuple(probabilities[index][: len(caption.words)]),
            attention=None if attention is None else attention[index, : len(caption.words)].copy(),
        )
        for index, caption in enumerate(captions)
    ]
