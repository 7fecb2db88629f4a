"""Beam search and sampling, batched over images and beams.

`begin`, `advance` and `rank` branch on no tensor's value, so an exported file is made of these very functions.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from captioner.decoding.options import LAST_RESORT, Decoding
from captioner.decoding.packed_weights import PackedWeights
from captioner.decoding.stepper import Stepper, gather_beams
from captioner.text.vocabulary import END, PAD, START, UNKNOWN


class Hypotheses(NamedTuple):
    tokens: Tensor  # (images, width, time): words, then END, then PAD
    log_probability: Tensor  # (images, width)

    def finished(self) -> Tensor:
        last = self.tokens[:, :, -1]
        return (last == END) | (last == PAD) | self.log_probability.isinf()


class Rules(NamedTuple):
    """What a caption may be. In an exported file the lengths are tensors."""

    min_length: int | Tensor
    max_length: int | Tensor
    no_repeat_ngram: int = 0


# Chooses the next words: (log-probabilities, scores, finished) to (origins, words, scores). See `extend_best`.
Extend = Callable[[Tensor, Tensor, Tensor], tuple[Tensor | None, Tensor, Tensor]]


@torch.no_grad()
def search(
    stepper: Stepper, options: Decoding, max_length: int, prefix: Sequence[int] = (), draws: Tensor | None = None
) -> Hypotheses:
    """The words after the prefix, by beam search; or by sampling, given uniform `draws`: (images, width, steps).

    A finished caption stays in its beam, padded at no cost, until a likelier one displaces it. An image leaves the
    batch once its whole beam has finished.
    """
    device, width = stepper.device, options.width
    results = Hypotheses(
        torch.full((stepper.images, width, max_length + 2), PAD, device=device),
        torch.full((stepper.images, width), -torch.inf, device=device),
    )
    packed = PackedWeights()
    fast_path = packed if packed.suits(device, stepper.images * width) else nullcontext()
    rules = Rules(options.min_length, max_length, options.no_repeat_ngram)
    images = torch.arange(stepper.images, device=device)
    beams = begin(stepper, prefix)
    unread = beams.tokens

    for length in range(len(prefix), max_length + 1):
        with fast_path:
            log_probabilities = stepper.step(unread)
        extend: Extend = partial(extend_best, width=width)
        if draws is not None:
            extend = partial(extend_at_random, draws=draws[images, :, length], options=options)
        beams = advance(stepper, beams, log_probabilities, rules, extend)

        done = beams.finished().all(1)
        if done.any():
            _, filled, time = beams.tokens.shape
            results.tokens[images[done], :filled, :time] = beams.tokens[done]
            results.log_probability[images[done], :filled] = beams.log_probability[done]
            going = (~done).nonzero().squeeze(1)
            if not len(going):
                break
            images, beams = images[going], Hypotheses(beams.tokens[going], beams.log_probability[going])
            stepper.keep(going)
        unread = beams.tokens[:, :, -1:]
    return Hypotheses(results.tokens[:, :, 1 + len(prefix) : beams.tokens.shape[2]], results.log_probability)


def begin(stepper: Stepper, prefix: Sequence[int] = ()) -> Hypotheses:
    """Every image starts as one beam, which the first step widens."""
    tokens = torch.tensor([START, *prefix], device=stepper.device).expand(stepper.images, 1, -1)
    return Hypotheses(tokens, torch.zeros(stepper.images, 1, device=stepper.device))


def advance(stepper: Stepper, beams: Hypotheses, log_probabilities: Tensor, rules: Rules, extend: Extend) -> Hypotheses:
    """Add a word to the beams, given the next word's log-probabilities, and reorder the stepper to match."""
    tokens = beams.tokens
    forbid(log_probabilities, tokens, rules)
    origins, words, scores = extend(log_probabilities, beams.log_probability, beams.finished())
    if origins is not None:
        stepper.follow(origins)
        tokens = gather_beams(tokens, origins)
    return Hypotheses(torch.cat([tokens, words.unsqueeze(2)], 2), scores)


def rank(found: Hypotheses, length_penalty: float | Tensor) -> tuple[Tensor, Tensor]:
    """The tokens and their log-scores, best first. A caption that broke a rule stays at or below LAST_RESORT."""
    tokens, log_probability = found
    per_length = log_probability / (tokens != PAD).sum(2).clamp_min(1).float() ** length_penalty
    log_scores, order = per_length.where(log_probability > LAST_RESORT, log_probability).topk(tokens.shape[1])
    return gather_beams(tokens, order), log_scores


def forbid(log_probabilities: Tensor, tokens: Tensor, rules: Rules) -> None:
    """Rule words out, in place. tokens: (images, width, 1 + length), from the start token on."""
    length, size = tokens.shape[2] - 1, rules.no_repeat_ngram
    ids = torch.arange(log_probabilities.shape[2], device=tokens.device)
    so_far = torch.full_like(ids, length)
    # At the greatest length only END is left, so that even a model that never stops gives its best caption.
    word_cost = torch.where((ids > UNKNOWN) & (so_far < rules.max_length), 0.0, -torch.inf)
    end_cost = torch.where(so_far < rules.min_length, LAST_RESORT, 0.0)
    log_probabilities += torch.where(ids == END, end_cost, word_cost)
    if size and size <= length:
        ngrams = tokens[..., 1:].unfold(2, size, 1)  # (images, width, n-grams, size)
        would_repeat = (ngrams[..., :-1] == ngrams[:, :, -1:, 1:]).all(-1)
        log_probabilities.scatter_(2, ngrams[..., -1].where(would_repeat, PAD), -torch.inf)


def extend_best(
    log_probabilities: Tensor, scores: Tensor, finished: Tensor, width: int
) -> tuple[Tensor | None, Tensor, Tensor]:
    """The `width` likeliest one-word extensions: the beam that each grew from, its word and its score."""
    best, words = log_probabilities.topk(torch.sym_min(width, log_probabilities.shape[2]))  # No beam can supply more.
    only_padding = torch.where(torch.arange(best.shape[2], device=best.device) == 0, 0.0, -torch.inf)
    best = torch.where(finished.unsqueeze(2), only_padding, best)
    words = words.masked_fill(finished.unsqueeze(2), PAD)
    candidates = (scores.unsqueeze(2) + best).flatten(1)
    scores, chosen = candidates.topk(torch.sym_min(width, candidates.shape[1]))
    return chosen // best.shape[2] if width > 1 else None, words.flatten(1).gather(1, chosen), scores


def extend_at_random(
    log_probabilities: Tensor, scores: Tensor, finished: Tensor, draws: Tensor, options: Decoding
) -> tuple[Tensor | None, Tensor, Tensor]:
    """Like `extend_best`, but each caption draws its own next word. Scores stay the model's own."""
    origins = torch.zeros_like(draws, dtype=torch.long) if scores.shape != draws.shape else None
    log_probabilities = log_probabilities.expand(*draws.shape, -1)
    probabilities, order = (log_probabilities / options.temperature).softmax(-1), None
    if options.top_k or options.top_p < 1:
        probabilities, order = probabilities.topk(min(options.top_k or 10**9, probabilities.shape[2]))
        before = probabilities.cumsum(-1) - probabilities
        probabilities = probabilities * (before < options.top_p * probabilities.sum(-1, keepdim=True))
    words = draw_words(probabilities, draws).unsqueeze(2)
    words = words if order is None else order.gather(2, words)
    gained = log_probabilities.gather(2, words).squeeze(2).masked_fill(finished, 0)
    return origins, words.squeeze(2).masked_fill(finished, PAD), scores + gained


def draw_words(weights: Tensor, draws: Tensor) -> Tensor:
    """The first word whose running total reaches the draw: many times quicker than `torch.multinomial` on a CPU."""
    totals = weights.cumsum(-1)
    # Draws are in [0, 1). Turned round they are above 0, and so never land on a word of no weight.
    return torch.searchsorted(totals, (1 - draws).unsqueeze(-1) * totals[..., -1:]).squeeze(-1)
