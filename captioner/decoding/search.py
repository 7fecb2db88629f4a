"""Beam search and sampling, batched over images and beams."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from captioner.decoding.options import Decoding
from captioner.decoding.packed_weights import PackedWeights
from captioner.decoding.stepper import Stepper, gather_beams
from captioner.text.vocabulary import END, PAD, START, UNKNOWN

LAST_RESORT = -1e4  # The log-probability of ending too soon: chosen only when every word is forbidden.


class Hypotheses(NamedTuple):
    tokens: Tensor  # (images, width, time): the words after the prefix, then END, then PAD
    log_probability: Tensor  # (images, width)


@torch.no_grad()
def search(
    stepper: Stepper, options: Decoding, max_length: int, prefix: Sequence[int] = (), draws: Tensor | None = None
) -> Hypotheses:
    """Beam search; or sampling, if given `draws`: uniform random numbers, (images, width, max_length + 1).

    A finished caption stays in its beam, padded at no cost, until a likelier one displaces it. An image leaves the
    batch once its whole beam has finished.
    """
    device, width = stepper.device, options.width
    results = Hypotheses(
        torch.full((stepper.images, width, max_length + 2), PAD, device=device),
        torch.full((stepper.images, width), -torch.inf, device=device),
    )
    fast_path = PackedWeights() if PackedWeights.suits(device, stepper.images * width) else nullcontext()
    images = torch.arange(stepper.images, device=device)
    # Every image starts as one beam, which the first step widens.
    tokens = unread = torch.tensor([START, *prefix], device=device).expand(stepper.images, 1, -1)
    scores = torch.zeros(stepper.images, 1, device=device)
    finished = torch.zeros_like(scores, dtype=torch.bool)

    for length in range(len(prefix), max_length + 1):
        with fast_path:
            log_probabilities = stepper.step(unread)
        forbid(log_probabilities, tokens, options, must_end=length == max_length)
        if draws is None:
            origins, words, scores = extend_best(log_probabilities, scores, finished, width)
        else:
            origins, words, scores = extend_at_random(
                log_probabilities, scores, finished, draws[images, :, length], options
            )
        if origins is not None:
            stepper.follow(origins)
            tokens = gather_beams(tokens, origins)
        tokens = torch.cat([tokens, words.unsqueeze(2)], 2)
        finished = (words == END) | (words == PAD) | scores.isinf()

        done = finished.all(1)
        if done.any():
            results.tokens[images[done], : tokens.shape[1], : tokens.shape[2]] = tokens[done]
            results.log_probability[images[done], : scores.shape[1]] = scores[done]
            going = (~done).nonzero().squeeze(1)
            if not len(going):
                break
            images, tokens, scores, finished = images[going], tokens[going], scores[going], finished[going]
            stepper.keep(going)
        unread = tokens[:, :, -1:]
    return Hypotheses(results.tokens[:, :, 1 + len(prefix) : tokens.shape[2]], results.log_probability)


def forbid(log_probabilities: Tensor, tokens: Tensor, options: Decoding, *, must_end: bool) -> None:
    """Rule words out, in place. tokens: (images, width, 1 + length), from the start token on."""
    length, size = tokens.shape[2] - 1, options.no_repeat_ngram
    if must_end:  # So that even a model that never stops gives its best caption.
        log_probabilities[..., END + 1 :] = -torch.inf
    if length < options.min_length:
        log_probabilities[..., END] = LAST_RESORT
    if 0 < size <= length:
        ngrams = tokens[..., 1:].unfold(2, size, 1)  # (images, width, n-grams, size)
        would_repeat = (ngrams[..., :-1] == ngrams[:, :, -1:, 1:]).all(-1)
        log_probabilities.scatter_(2, ngrams[..., -1].where(would_repeat, PAD), -torch.inf)
    forbid_specials(log_probabilities)


def forbid_specials(scores: Tensor) -> None:
    for token in (PAD, START, UNKNOWN):
        scores[..., token] = -torch.inf


def extend_best(
    log_probabilities: Tensor, scores: Tensor, finished: Tensor, width: int
) -> tuple[Tensor | None, Tensor, Tensor]:
    """The `width` likeliest one-word extensions: the beam that each grew from, its word and its score."""
    best, words = log_probabilities.topk(min(width, log_probabilities.shape[2]))  # No beam can supply more.
    only_padding = functional.pad(best.new_zeros(1), (0, best.shape[2] - 1), value=-torch.inf)
    best = torch.where(finished.unsqueeze(2), only_padding, best)
    words = words.masked_fill(finished.unsqueeze(2), PAD)
    candidates = (scores.unsqueeze(2) + best).flatten(1)
    scores, chosen = candidates.topk(min(width, candidates.shape[1]))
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
