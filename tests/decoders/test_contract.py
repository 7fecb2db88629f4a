"""What every decoder must do. Each file in conf/decoder is tested here; or, with --plugin FILE, those in FILE."""

from itertools import product

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from captioner.decoders.contract import next_word_logits
from captioner.decoders.grounding import HINTS
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.text.vocabulary import END, MASK, PAD, START


def force(decoder, features, tokens, real=None):
    memory = decoder.remember(features)
    logits = next_word_logits(decoder, decoder(tokens, memory, decoder.start(memory, tokens.shape[1]), real))
    return logits if real is not None else logits.unflatten(0, tokens.shape)


def one(features, image):
    return Features(*(part[image : image + 1] for part in features))


def words(row):
    return [token for token in row.tolist() if token != PAD]


@pytest.mark.parametrize("chunk", [1, 2])
def test_stepping_equals_teacher_forcing(tiny, variant, chunk):
    decoder, features, tokens = tiny.decoder(variant), tiny.features(3), torch.randint(4, 12, (3, 2, 6))
    stepper = Stepper([decoder], [decoder.remember(features)], width=2)
    stepped = torch.stack([stepper.step(part) for part in tokens.split(chunk, 2)], 2)
    assert_close(stepped, force(decoder, features, tokens).log_softmax(-1)[:, :, chunk - 1 :: chunk])


def test_later_words_cannot_change_earlier_outputs(tiny, variant):
    decoder, features, tokens = tiny.decoder(variant), tiny.features(2), torch.randint(4, 11, (2, 2, 6))
    changed = torch.cat([tokens[..., :3], tokens[..., 3:] + 1], 2)
    before, after = force(decoder, features, tokens), force(decoder, features, changed)
    assert_close(before[:, :, :3], after[:, :, :3])
    assert not torch.allclose(before[:, :, 3:], after[:, :, 3:])


def test_a_batch_equals_its_captions_one_by_one(tiny, variant):
    decoder, features, tokens = tiny.decoder(variant), tiny.features(3), torch.randint(4, 12, (3, 2, 5))
    together = force(decoder, features, tokens)
    for image, caption in product(range(3), range(2)):
        alone = force(decoder, one(features, image), tokens[None, None, image, caption])
        assert_close(alone[0, 0], together[image, caption])


def test_skipping_padding_changes_nothing(tiny, variant):
    decoder, features, tokens = tiny.decoder(variant), tiny.features(2), torch.randint(4, 12, (2, 2, 5))
    is_real = torch.arange(5) < torch.tensor([[5, 0], [2, 3]]).unsqueeze(2)
    packed = force(decoder, features, tokens * is_real, is_real.flatten().nonzero().squeeze(1))
    assert_close(packed, force(decoder, features, tokens)[is_real])


def test_searching_a_batch_equals_searching_its_images(tiny, variant):
    decoder, features = tiny.decoder(variant), tiny.features(9)
    decoder.embedding.bias.data[END] = 1.5  # So that images finish at different steps, and leave the batch.
    together = tiny.search(decoder, features, 8)
    for image in range(9):
        alone = tiny.search(decoder, one(features, image), 8)
        assert list(map(words, alone.tokens[0])) == list(map(words, together.tokens[image]))
        assert_close(alone.score[0], together.score[image])


def test_every_weight_gets_a_gradient_with_and_without_dropout(tiny, variant):
    """Several processes can train only such a decoder, and self-critical training runs it in evaluation mode."""
    decoder, tokens = tiny.decoder(variant), torch.randint(4, 12, (3, 2, 4))
    for training in (True, False):
        decoder.train(training).zero_grad()
        force(decoder, tiny.features(3), tokens).square().sum().backward()
        assert [name for name, weight in decoder.named_parameters() if weight.grad is None] == []


def test_beam_one_is_greedy(tiny, variant):
    decoder, features, greedy = tiny.decoder(variant), tiny.features(1), [START]
    while greedy[-1] != END:
        logits = force(decoder, features, torch.tensor([[greedy]]))[0, 0, -1].detach()
        logits[[PAD, START, MASK]] = -torch.inf
        logits[END] = {1: -torch.inf, 7: torch.inf}.get(len(greedy), logits[END])
        greedy.append(logits.argmax().item())
    assert words(tiny.search(decoder, features, 6, beam=1).tokens[0, 0]) == greedy[1:]


def test_a_wide_beam_is_exhaustive_search(tiny, variant):
    decoder, features, expected = tiny.decoder(variant, words=7), tiny.features(1), {}
    for length in (1, 2, 3):
        captions = torch.tensor([[[START, *middle, END] for middle in product(range(4, 7), repeat=length)]])
        steps = force(decoder, features, captions[..., :-1]).log_softmax(-1).gather(3, captions[..., 1:, None])
        expected |= dict(zip(map(tuple, captions[0, :, 1:].tolist()), steps.sum((2, 3))[0].tolist(), strict=True))
    scores, tokens, *_ = tiny.search(decoder, features, 3, beam=len(expected))
    found = {tuple(words(row)): score for row, score in zip(tokens[0], scores[0].tolist(), strict=True)}
    assert found == pytest.approx(expected, abs=1e-4)


def test_one_batch_can_be_overfitted(tiny, variant):
    decoder, features = tiny.decoder(variant, dropout=0.0).train(), tiny.features(3)
    captions = torch.tensor([[[START, 4, 5, 6, END]], [[START, 7, 5, 8, END]], [[START, 4, 9, 9, END]]])
    optimizer = torch.optim.Adam(decoder.parameters(), 0.01)
    for _ in range(80):
        optimizer.zero_grad()
        logits = force(decoder, features, captions[..., :-1])
        functional.cross_entropy(logits.flatten(0, 2), captions[..., 1:].flatten()).backward()
        optimizer.step()
    assert tiny.search(decoder.eval(), features, 6, beam=1).tokens.tolist() == captions[..., 1:].tolist()


def test_attention_is_a_map_for_each_word(tiny, variant):
    decoder = tiny.decoder(variant)
    memory = decoder.remember(tiny.features(3))
    attention = decoder(torch.randint(4, 12, (3, 2, 4)), memory, decoder.start(memory, 2)).attention
    assert (attention is not None) == decoder.attends
    if decoder.attends:
        assert attention.shape == (3, 2, 4, 6 + HINTS * ("grounded" in variant))
        assert attention.min() >= 0 and attention.sum(-1).max() <= 1 + 1e-5
