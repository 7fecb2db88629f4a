"""Measuring how much of a late word's gradient reaches the words before it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from captioner.decoders.contract import next_word_logits
from captioner.encoders.features import Features
from captioner.model.model import Model
from captioner.text.vocabulary import START


def gradient_norms(model: Model, features: Features, captions: Sequence[Sequence[int]]) -> Tensor:
    """(captions, length): the gradient of the last word's loss at the input 0, 1, 2... steps before it.

    There is one caption for each image, and all have one length. The gradient is taken at the word vectors, which
    every decoder has. In a recurrent one it gets there only back through the hidden states.
    """
    decoder = model.decoder
    memory = model.remember(features)
    tokens = torch.tensor([[START, *caption] for caption in captions], device=memory[0].device).unsqueeze(1)
    vectors: list[Tensor] = []
    with decoder.embedding.register_forward_hook(lambda _module, _tokens, output: vectors.append(output)):
        output = decoder(tokens[..., :-1], memory, decoder.start(memory, 1))
    logits = next_word_logits(decoder, output).unflatten(0, (len(captions), -1))[:, -1]
    (gradient,) = torch.autograd.grad(functional.cross_entropy(logits, tokens[:, 0, -1], reduction="sum"), vectors)
    return gradient[:, 0].norm(dim=-1).flip(1)


def decay_curve(norms: Tensor) -> list[float]:
    """The median over captions of each norm relative to the one at step 0. A mean would follow a few outliers."""
    return (norms / norms[:, :1].clamp_min(1e-30)).median(0).values.tolist()
