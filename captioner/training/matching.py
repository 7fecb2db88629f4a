"""Tuning how pictures are matched with words, on a run's own captions. The words' meanings stay as they are."""

from collections.abc import Sequence
from itertools import chain, pairwise

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from captioner.decoders.grounding import Concepts
from captioner.encoders.extraction import Extractor
from captioner.pictures.preprocessing import batched
from captioner.text.vocabulary import PAD, Vocabulary
from captioner.training.concepts import names_of
from captioner.training.training_set import Example

PICTURES_A_STEP = 512
LEARNING_RATE = 1.5e-3
KEPT_SHARE = 0.5  # Of the change. Going half-way keeps what CLIP knew of things that the captions lack (WiSE-FT).


def tune_matching(
    concepts: Concepts, examples: Sequence[Example], vocabulary: Vocabulary, extractor: Extractor, steps: int
) -> None:
    """Train `concepts.lens` as a classifier. The target is the best match among what the captions name."""
    examples = examples[:: -(-len(examples) // (steps * PICTURES_A_STEP))]
    pooled = torch.cat(
        [extractor.features([one.sample for one in some]).pooled.cpu() for some in batched(examples, 256)]
    )
    pictures = concepts.direction(pooled.float())  # (examples, pooled)
    named = _named_concepts(concepts, examples, vocabulary)  # (examples, most named)
    before = concepts.lens.clone()
    change = torch.zeros_like(before, requires_grad=True)
    optimizer = torch.optim.AdamW([change], LEARNING_RATE, weight_decay=0.1)
    for _ in range(steps):
        chosen = torch.randint(len(examples), (PICTURES_A_STEP,))
        of_named = (concepts.vectors[named[chosen]] @ (pictures[chosen] @ before.T).unsqueeze(2)).squeeze(2)
        targets = named[chosen].gather(1, of_named.argmax(1, keepdim=True)).squeeze(1)
        with torch.enable_grad(), extractor.runtime.autocast():
            matches = pictures[chosen] @ (before + change).T @ concepts.vectors.T
            loss = functional.cross_entropy(matches, targets, ignore_index=PAD, reduction="sum") / PICTURES_A_STEP
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    concepts.lens.add_(change.detach(), alpha=KEPT_SHARE)


def _named_concepts(concepts: Concepts, examples: Sequence[Example], vocabulary: Vocabulary) -> Tensor:
    """For each example, PAD and then the rows of the words and names that its captions and its `names` hold."""
    grounded = concepts.vectors[: concepts.words].any(1).nonzero().flatten().tolist()
    row_of = {(word,): word for word in grounded} | {name: row for row, name in names_of(concepts).items()}
    rows = []
    for example in examples:
        captions = [vocabulary.encode(caption, example.style) for caption in example.captions]
        given = (tuple(vocabulary.encode_prefix(name.lower())) for name in example.sample.record.names)
        phrases = chain(given, *(chain(zip(tokens), pairwise(tokens)) for tokens in captions))
        rows.append(torch.tensor([PAD, *sorted({row_of[phrase] for phrase in phrases if phrase in row_of})]))
    return pad_sequence(rows, batch_first=True, padding_value=PAD)
