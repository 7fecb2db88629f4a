"""What every decoder must do. Each file in conf/decoder is tested here."""

from itertools import product

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from captioner.decoding.options import Decoding
from captioner.decoding.packed_weights import PackedWeights
from captioner.decoding.search import search
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.runtime import has_onednn
from captioner.text.vocabulary import END, PAD, START
from captioner.training.objectives import forbid_specials


def force(decoder, features, tokens, real=None):
    memory = decoder.remember(features)
    logits = decoder.logits(decoder(tokens, memory, decoder.start(memory, tokens.shape[1]), real).hidden)
    return logits if real is not None else logits.unflatten(0, tokens.shape)


def beams(decoder, features, beam, max_length):
    return search(Stepper([decoder], [decoder.remember(features)]), Decoding(beam=beam), max_length)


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
    decoder, features = tiny.decoder(variant), tiny.features(9)  # Enough for packed weights; one image is not.
    decoder.embedding.bias.data[END] = 1.5  # So that images finish at different steps, and leave the batch.
    together = beams(decoder, features, 3, 8)
    for image in range(9):
        alone = beams(decoder, one(features, image), 3, 8)
        assert list(map(words, alone.tokens[0])) == list(map(words, together.tokens[image]))
        assert_close(alone.log_probability[0], together.log_probability[image])


@pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.bfloat16), reason="this CPU has no bfloat16")
@torch.no_grad()
def test_packed_weights_in_bfloat16_are_close_to_float32(tiny, variant):
    decoder, features, tokens = tiny.decoder(variant), tiny.features(3), torch.randint(4, 12, (3, 2, 4))
    with torch.autocast("cpu", torch.bfloat16), PackedWeights():
        stepper = Stepper([decoder], [decoder.remember(features)], width=2)
        stepped = torch.stack([stepper.step(part) for part in tokens.split(1, 2)], 2)
    assert_close(stepped, force(decoder, features, tokens).log_softmax(-1), rtol=0, atol=0.1)


def test_beam_one_is_greedy(tiny, variant):
    decoder, features, greedy = tiny.decoder(variant), tiny.features(1), [START]
    while greedy[-1] != END:
        logits = force(decoder, features, torch.tensor([[greedy]]))[0, 0, -1].detach()
        forbid_specials(logits)
        logits[END] = {1: -torch.inf, 7: torch.inf}.get(len(greedy), logits[END])
        greedy.append(logits.argmax().item())
    assert words(beams(decoder, features, 1, 6).tokens[0, 0]) == greedy[1:]


def test_a_wide_beam_is_exhaustive_search(tiny, variant):
    decoder, features, expected = tiny.decoder(variant, words=7), tiny.features(1), {}
    for length in (1, 2, 3):
        captions = torch.tensor([[[START, *middle, END] for middle in product(range(4, 7), repeat=length)]])
        steps = force(decoder, features, captions[..., :-1]).log_softmax(-1).gather(3, captions[..., 1:, None])
        expected |= dict(zip(map(tuple, captions[0, :, 1:].tolist()), steps.sum((2, 3))[0].tolist(), strict=True))
    tokens, scores = beams(decoder, features, len(expected), 3)
    found = {tuple(words(row)): score for row, score in zip(tokens[0], scores[0].tolist(), strict=True)}
    assert found == pytest.approx(expected, abs=1e-4)


def test_one_batch_can_be_overfitted(tiny, variant):
    decoder, features = tiny.decoder(variant, dropout=0.0).train(), tiny.features(3)
    captions = torch.tensor([[[START, 4, 5, 6, END]], [[START, 7, 5, 8, END]], [[START, 4, 9, 9, END]]])
    optimizer = torch.optim.Adam(decoder.parameters(), 0.02)
    for _ in range(50):
        optimizer.zero_grad()
        logits = force(decoder, features, captions[..., :-1])
        functional.cross_entropy(logits.flatten(0, 2), captions[..., 1:].flatten()).backward()
        optimizer.step()
    assert beams(decoder.eval(), features, 1, 6).tokens.tolist() == captions[..., 1:].tolist()


def test_attention_is_a_map_for_each_word(tiny, variant):
    decoder = tiny.decoder(variant)
    memory = decoder.remember(tiny.features(3))
    attention = decoder(torch.randint(4, 12, (3, 2, 4)), memory, decoder.start(memory, 2)).attention
    assert (attention is not None) == decoder.attends
    if decoder.attends:
        assert attention.shape == (3, 2, 4, 6)
        assert attention.min() >= 0 and attention.sum(-1).max() <= 1 + 1e-5
