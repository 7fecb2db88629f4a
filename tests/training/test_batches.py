from types import SimpleNamespace

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.text.vocabulary import END, PAD, START, Vocabulary
from captioner.training.batches import AUGMENT, Batches, real_positions
from captioner.training.config import ObjectiveConfig
from captioner.training.processes import Processes
from captioner.training.training_set import Example


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    lengths=st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=7), min_size=1, max_size=60),
    batch_size=st.integers(1, 30),
    passes=st.integers(1, 3),
    processes=st.integers(1, 3),
)
def test_an_epoch_has_each_image_once_with_whole_captions(lengths, batch_size, passes, processes):
    names = [str(image) for image in range(len(lengths))]
    examples = [
        Example(SimpleNamespace(digest=name), None, [" ".join([name] * length) for length in own])
        for name, own in zip(names, lengths, strict=True)
    ]
    extractor = SimpleNamespace(cache=SimpleNamespace(read=list), preprocessing=None)
    trainer = SimpleNamespace(batch_size=batch_size, captions_per_image=5, accumulate=passes)
    config = SimpleNamespace(trainer=trainer, objective=ObjectiveConfig(), seed=0)
    vocabulary = Vocabulary(f" {name}" for name in names)
    ranks = [Batches(examples, vocabulary, extractor, config, Processes(rank, processes)) for rank in range(processes)]
    seen = []
    for step in range(ranks[0].steps_per_epoch):
        assert all(rank[step] for rank in ranks)
        update = [batch for rank in ranks for batch in rank[step] if batch.weight]
        assert abs(sum(batch.weight * int((batch.targets != PAD).sum()) for batch in update) - 1) < 1e-9
        for batch in update:
            assert batch.pictures == [names[image] for image in batch.examples]
            seen += batch.examples
            for image, inputs, targets in zip(batch.examples, batch.inputs, batch.targets, strict=True):
                rows = [(i[t != PAD].tolist(), t[t != PAD].tolist()) for i, t in zip(inputs, targets, strict=True)]
                whole = [([START] + [image + 4] * n, [image + 4] * n + [END]) for n in lengths[image]]
                assert sum(row in whole for row in rows) == min(len(whole), 5, batch_size)
    assert sorted(seen) == list(range(len(lengths)))


def test_augmentation_keeps_left_on_the_left_and_red_red():
    torch.manual_seed(0)
    picture = torch.full((3, 64, 64), 128, dtype=torch.uint8)
    picture[:, 24:40, 4:16] = torch.tensor([220, 30, 30]).view(3, 1, 1)
    results = torch.stack([AUGMENT(picture) for _ in range(30)]).int()
    red = results[:, 0] > results[:, 1:].amax(1) + 80
    assert red[..., :32].flatten(1).any(1).all() and not red[..., 32:].any()
    assert len(results.unique(dim=0)) == 30


def test_real_positions_hold_every_word_and_come_in_a_round_number():
    targets = torch.where(torch.arange(20) < torch.arange(1, 13).view(4, 3, 1), END, PAD)
    positions = real_positions(targets)
    assert len(positions) == len(positions.unique()) == 128
    assert (targets.flatten()[positions] != PAD).sum() == (targets != PAD).sum() == 78
