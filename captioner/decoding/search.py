"""Beam search and sampling, batched over images and beams.

`begin`, `advance` and `rank` branch on no tensor's value, so an exported file is made of these very functions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parametrize

from captioner.decoding.options import LAST_RESORT, Decoding
from captioner.decoding.rules import RULES, Limits, TokenKinds, forbid_special_tokens
from captioner.decoding.stepper import Stepper, gather_beams
from captioner.text.vocabulary import END, MAX_CAPTION_TOKENS, PAD


class Hypotheses(NamedTuple):
    score: Tensor  # (images, width): the log-probability of all that follows the opening
    tokens: Tensor  # (images, width, time): the opening, the words, END, then PAD
    log_probabilities: Tensor  # (images, width, time): of each token
    attention: Tensor  # (images, width, time, cells): for each token

    def finished(self) -> Tensor:
        last = self.tokens[:, :, -1]
        return (last == END) | (last == PAD) | self.score.isinf()


# Chooses the next tokens: (log-probabilities, scores, finished) to (origins, tokens, scores). See `extend_best`.
Extend = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
Rule = Callable[[Tensor, Tensor, TokenKinds, Limits], None]


@torch.no_grad()
@parametrize.cached()
def search(
    stepper: Stepper,
    kinds: TokenKinds,
    limits: Limits,
    options: Decoding,
    draws: Tensor | None = None,
    rules: Sequence[Rule] = RULES,
    starts: Tensor | None = None,
) -> Hypotheses:
    """Search with a beam; or sample, given uniform `draws` of (images, width, steps).

    `starts` gives each image its own start token, in place of the opening's.

    A finished caption stays in its beam, padded at no cost, until a likelier one displaces it. An image leaves the
    batch once its whole beam has finished.
    """
    images = torch.arange(stepper.images, device=stepper.device)
    beams = begin(stepper, limits.opening[:1] if starts is None else starts)
    results: list[tuple[Tensor, Hypotheses]] = []

    for step in range(MAX_CAPTION_TOKENS + 1):
        extend: Extend = partial(extend_best, width=options.width)
        if draws is not None:
            extend = partial(extend_at_random, draws=draws[images, :, step], options=options)
        log_probabilities = stepper.step(beams.tokens[:, :, -1:])
        beams = advance(stepper, beams, log_probabilities, kinds, limits, extend, rules)

        done = beams.finished().all(1)
        if done.any():
            results.append((images[done], Hypotheses(*(part[done] for part in beams))))
            going = (~done).nonzero().squeeze(1)
            if not len(going):
                break
            images, beams = images[going], Hypotheses(*(part[going] for part in beams))
            stepper.keep(going)
    return _joined(results, options.width)


def begin(stepper: Stepper, starts: Tensor) -> Hypotheses:
    """Every image starts as one beam, which holds the start token. The first step widens it."""
    zeros = torch.zeros(stepper.images, 1, 1, device=stepper.device)
    tokens = starts.view(-1, 1, 1).expand(stepper.images, 1, 1)
    return Hypotheses(zeros[:, 0], tokens, zeros, zeros.unsqueeze(3).expand(-1, -1, -1, stepper.cells))


def advance(
    stepper: Stepper,
    beams: Hypotheses,
    log_probabilities: Tensor,
    kinds: TokenKinds,
    limits: Limits,
    extend: Extend,
    rules: Sequence[Rule] = RULES,
) -> Hypotheses:
    """Add a token to the beams, given the next one's log-probabilities, and reorder the stepper to match."""
    # While the prefix lasts, its token is the only choice and costs nothing, just like the padding of a finished beam.
    time = torch.full_like(limits.opening[:1], beams.tokens.shape[2])
    in_prefix = time < limits.opening.shape[0]
    prefix_token = limits.opening[time * in_prefix]
    of_prefix_token = log_probabilities[:, :1].index_select(2, prefix_token).squeeze(2)

    forbid_special_tokens(log_probabilities, kinds)
    for rule in rules:
        rule(log_probabilities, beams.tokens, kinds, limits)
    origins, token, score = extend(log_probabilities, beams.score, beams.finished() | in_prefix)

    stepper.follow(origins)
    before = Hypotheses(*(gather_beams(part, origins) for part in beams))
    token = torch.where(in_prefix, prefix_token, token)
    log_probability = torch.where(in_prefix, of_prefix_token, score - before.score)
    return Hypotheses(
        score,
        torch.cat([before.tokens, token.unsqueeze(2)], 2),
        torch.cat([before.log_probabilities, log_probability.unsqueeze(2)], 2),
        torch.cat([before.attention, gather_beams(stepper.attention, origins)], 2),
    )


def rank(found: Hypotheses, opening: Tensor, length_penalty: float | Tensor) -> Hypotheses:
    """Best first, without the start token, and with each score divided by a power of its length.

    A caption that broke a rule keeps a score at or below LAST_RESORT.
    """
    length = ((found.tokens != PAD).sum(2) - opening.shape[0]).clamp_min(1)
    scores = torch.where(found.score > LAST_RESORT, found.score / length.float() ** length_penalty, found.score)
    scores, order = scores.topk(scores.shape[1])
    return Hypotheses(scores, *(gather_beams(part[:, :, 1:], order) for part in found[1:]))


def extend_best(
    log_probabilities: Tensor, scores: Tensor, finished: Tensor, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The `width` likeliest one-token extensions: the beam that each grew from, its token and its score."""
    best, tokens = log_probabilities.topk(torch.sym_min(width, log_probabilities.shape[2]))  # No beam can supply more.
    only_padding = torch.where(torch.arange(best.shape[2], device=best.device) == 0, 0.0, -torch.inf)
    best = torch.where(finished.unsqueeze(2), only_padding, best)
    tokens = tokens.masked_fill(finished.unsqueeze(2), PAD)
    candidates = (scores.unsqueeze(2) + best).flatten(1)
    scores, chosen = candidates.topk(torch.sym_min(width, candidates.shape[1]))
    return chosen // best.shape[2], tokens.flatten(1).gather(1, chosen), scores


def extend_at_random(
    log_probabilities: Tensor, scores: Tensor, finished: Tensor, draws: Tensor, options: Decoding
) -> tuple[Tensor, Tensor, Tensor]:
    """Like `extend_best`, but each caption draws its own next token. Scores stay the model's own."""
    origins = (torch.arange(draws.shape[1], device=draws.device) % scores.shape[1]).expand_as(draws)
    log_probabilities = log_probabilities.expand(*draws.shape, -1)
    probabilities, order = (log_probabilities / options.temperature).softmax(-1), None
    if options.top_k or options.top_p < 1:
        probabilities, order = probabilities.topk(min(options.top_k or 10**9, probabilities.shape[2]))
        before = probabilities.cumsum(-1) - probabilities
        probabilities = probabilities * (before < options.top_p * probabilities.sum(-1, keepdim=True))
    tokens = draw_words(probabilities, draws).unsqueeze(2)
    tokens = tokens if order is None else order.gather(2, tokens)
    gained = log_probabilities.gather(2, tokens).squeeze(2).masked_fill(finished, 0)
    return origins, tokens.squeeze(2).masked_fill(finished, PAD), scores + gained


def draw_words(weights: Tensor, draws: Tensor) -> Tensor:
    """The first word whose running total reaches the draw: many times quicker than `torch.multinomial` on a CPU."""
    totals = weights.cumsum(-1)
    # Draws are in [0, 1). One minus a draw is above 0, and so never lands on a word of no weight.
    return torch.searchsorted(totals, (1 - draws).unsqueeze(-1) * totals[..., -1:]).squeeze(-1)


def _joined(results: Sequence[tuple[Tensor, Hypotheses]], width: int) -> Hypotheses:
    """The groups of images that finished together, back in their order and padded to one width and length."""
    time, padded = results[-1][1].tokens.shape[2], []
    for _, beams in results:
        places, steps = (0, width - beams.tokens.shape[1]), (0, time - beams.tokens.shape[2])
        padded.append(
            Hypotheses(
                functional.pad(beams.score, places, value=-torch.inf),
                functional.pad(beams.tokens, steps + places, value=PAD),
                functional.pad(beams.log_probabilities, steps + places),
                functional.pad(beams.attention, (0, 0, *steps, *places)),
            )
        )
    order = torch.cat([images for images, _ in results]).argsort()
    return Hypotheses(*(torch.cat(parts)[order] for parts in zip(*padded, strict=True)))
