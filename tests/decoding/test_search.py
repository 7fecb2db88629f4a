import pytest
import torch
from torch.testing import assert_close

from captioner.decoding.options import Decoding
from captioner.decoding.rules import Limits, TokenKinds, repeat_no_ngram
from captioner.decoding.search import draw_words, extend_at_random
from captioner.decoding.stepper import Stepper
from captioner.errors import CaptionerError
from captioner.model.language import Language
from captioner.text.vocabulary import END, MASK, PAD, START


def captions(tiny, biases, max_length=8, prefix=(), words=12, **options):
    decoder = tiny.decoder("lstm", words)
    for token, bias in biases.items():
        decoder.embedding.bias.data[token] = bias
    tokens = tiny.search(decoder, tiny.features(4), max_length, prefix, **options).tokens
    return [[token for token in row if token != PAD] for row in tokens.flatten(0, 1).tolist()]


@pytest.fixture(params=[{}, {"sample": True, "top": 3}], ids=["beam", "sample"])
def mode(request):
    return request.param


def test_a_model_that_never_ends_still_gives_captions(tiny, mode):
    assert {(len(row), row[-1]) for row in captions(tiny, {END: -50}, **mode)} == {(9, END)}


def test_special_tokens_never_appear(tiny, mode):
    rows = captions(tiny, {MASK: 9, START: 9, PAD: 9}, **mode)
    assert all(min(row[:-1]) > MASK and row[-1] == END for row in rows)


def test_minimum_length_counts_the_prefix(tiny, mode):
    assert {len(row) for row in captions(tiny, {END: 50}, prefix=[4, 5], min_length=5, **mode)} == {3 + 1}


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_ngram_repeats(tiny, mode, size):
    for row in captions(tiny, {4: 9, END: -9}, no_repeat_ngram=size, **mode):
        ngrams = list(zip(*(row[start:] for start in range(size)), strict=False))
        assert len(set(ngrams)) == len(ngrams) and 4 in row


def test_it_ends_when_every_word_is_forbidden(tiny):
    assert captions(tiny, {}, words=5, beam=1, min_length=4, no_repeat_ngram=1) == [[4, END]] * 4


PIECES = (" a", " dog", " cat", "s", ",", "< capital >", "猫", " do")


def spelt(tiny, biases, language, **options):
    biases = {4 + PIECES.index(piece): bias for piece, bias in biases.items()} | {END: -9}
    rows = captions(tiny, biases, language=language, **options)
    return [language.vocabulary.spell(row[:-1]).words for row in rows]


def test_lengths_count_words_not_pieces(tiny, mode):
    found = spelt(tiny, {"s": 5, ",": 5}, Language(PIECES, spare_tokens=4), max_length=3, min_length=3, **mode)
    assert {len(words) for words in found} == {3} and all(words[0][0] not in "s," for words in found)
    assert any("s" in word or "," in word for words in found for word in words)


def test_no_piece_is_joined_to_the_prefix_nor_to_a_finished_last_word(tiny, mode):
    language = Language(PIECES, spare_tokens=4)
    after_prefix = captions(tiny, {7: 30}, language=language, prefix=[5], **mode)
    assert all(row[0] == END or language.vocabulary.starts_word(row[0]) for row in after_prefix)
    at_the_limit = spelt(tiny, {" a": 30, "s": 15}, language, max_length=1, **mode)
    assert at_the_limit[0] == ("a",)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("said", "forbidden"),
    [
        ([" a", " dog", "< capital >", ",", " a"], {1: {" a", " dog"}, 2: {" dog"}}),
        ([" a", " dog", "s", " a"], {1: {" a"}, 2: set()}),  # "dog" is not "dogs",
        ([" a", " dog", "s", " a", " dog"], {1: {" a", " dog", "s"}, 2: {"s"}}),  # until it gets its "s".
        (["猫", " a", "猫"], {1: {"猫", " a"}, 2: {" a"}}),
    ],
)
def test_ngrams_are_of_words_whatever_their_case_and_punctuation(said, forbidden, size):
    tokens = torch.tensor([[[START, *(4 + PIECES.index(piece) for piece in said)]]])
    costs, limits = torch.zeros(1, 1, 12), Limits(None, None, None, torch.tensor(size))
    repeat_no_ngram(costs, tokens, TokenKinds.of(Language(PIECES), tokens.device), limits)
    assert {piece for piece, cost in zip(PIECES, costs[0, 0, 4:], strict=True) if cost} == forbidden[size]


def test_only_words_that_training_captions_repeat_are_said_twice(tiny, mode):
    language = Language(PIECES).allowing([[4, 5, 4, 6]])
    for words in spelt(tiny, {" a": 4, " dog": 12}, language, max_length=6, **mode):
        assert words.count("dog") == 1 and words.count("a") > 1


def test_an_ensemble_averages_probabilities(tiny):
    decoders, features = [tiny.decoder("lstm"), tiny.decoder("transformer")], tiny.features(2)
    memories, start = [decoder.remember(features) for decoder in decoders], torch.full((2, 1, 1), START)
    alone = [Stepper([d], [m]).step(start).exp() for d, m in zip(decoders, memories, strict=True)]
    assert_close(Stepper(decoders, memories).step(start).exp(), sum(alone) / 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
    ],
)
def test_draws_follow_the_shaped_distribution(options, expected):
    evenly = (torch.arange(1000) / 1000).unsqueeze(0)
    log_probabilities, zero = torch.tensor([[[0.1, 0.4, 0.2, 0.3]]]).log(), torch.zeros(1, 1)
    _, words, _ = extend_at_random(log_probabilities, zero, zero.bool(), evenly, Decoding(sample=True, **options))
    assert (words[0].bincount(minlength=4) / 1000).tolist() == pytest.approx(expected, abs=0.002)


def test_extreme_draws_never_land_on_a_forbidden_word():
    assert draw_words(torch.tensor([[0, 0.5, 0.5, 0]] * 2), torch.tensor([0, 1 - 2**-24])).tolist() == [2, 1]


@pytest.mark.parametrize("bad", [{"beam": 0}, {"top": 10**6}, {"min_length": 9, "max_length": 3}, {"top_k": 5}])
def test_bad_options_are_named(bad):
    with pytest.raises(CaptionerError, match=next(iter(bad))):
        Decoding(**bad)
