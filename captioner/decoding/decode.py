"""From features to captions as text, for one model or an ensemble."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from captioner.decoding.captions import Caption, Found, Request
from captioner.decoding.options import Decoding
from captioner.decoding.rules import Limits, TokenKinds
from captioner.decoding.search import rank, search
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.model.model import Model
from captioner.text.vocabulary import MAX_CAPTION_TOKENS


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
    language = models[0].language
    if models[1:]:
        language = replace(language, max_length=max(model.language.max_length for model in models))
    request = Request(options, language)
    grid = attention_grid(models) if explain else None
    memories = [model.remember(own) for model, own in zip(models, features, strict=True)]
    stepper = Stepper([model.decoder for model in models], memories, cells=math.prod(grid or ()))
    matched = stepper.matched_words()
    draws = None
    if options.sample:  # Each image has its own generator, so its caption does not depend on its neighbours.
        generators = [np.random.default_rng([options.seed, seed]) for seed in seeds or range(stepper.images)]
        uniform = np.stack([each.random((options.width, MAX_CAPTION_TOKENS + 1), np.float32) for each in generators])
        draws = torch.from_numpy(uniform).to(stepper.device)
    limits = limits_of(request, stepper.device)
    found = search(stepper, TokenKinds.of(language, stepper.device), limits, options, draws)
    ranked = rank(found, limits.opening, options.length_penalty)
    return request.captions(Found(*(part.cpu().numpy() for part in (*ranked, *matched))), grid, explain=explain)


def limits_of(request: Request, device: torch.device) -> Limits:
    return Limits(**{name: torch.from_numpy(value).to(device) for name, value in request.limits().items()})


def attention_grid(models: Sequence[Model]) -> tuple[int, int] | None:
    """The rows and columns of the first model that has attention."""
    shapes = (model.encoder.spec.shape for model in models if model.decoder.attends)
    return next(((shape.rows, shape.columns) for shape in shapes), None)
