from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from captioner.datasets.records import Record
from captioner.errors import CaptionerError
from captioner.model.language import Language
from captioner.text.vocabulary import END, PAD, START
from captioner.training.batches import Batch
from captioner.training.config import CrossEntropyConfig, SelfCriticalConfig
from captioner.training.objectives import CrossEntropy, SelfCritical, smoothed_loss
from captioner.training.rewards import Rewards
from captioner.training.training_set import Example

LANGUAGE = Language((" a", " man", " with", " hat", " dog", " runs", " cat", " sits"), max_length=5)
REFERENCES = [["a man with a hat"], ["dog runs"], ["cat sits", "a cat sits"]]


def examples(objects=(None, None, None)):
    records = (Record(0, None, tuple(own), objects=there) for own, there in zip(REFERENCES, objects, strict=True))
    return [Example(SimpleNamespace(record=record), None, list(record.captions)) for record in records]


def settings(**changes):
    return SelfCriticalConfig(name="self_critical", samples=8, temperature=1, **changes)


def model_of(decoder):
    return SimpleNamespace(
        decoder=decoder, language=LANGUAGE, vocabulary=LANGUAGE.vocabulary, remember=decoder.remember
    )


def self_critical(tiny, variant="lstm"):
    return SelfCritical(model_of(tiny.decoder(variant)), settings(), Rewards(settings(), examples())).train()


def batch(features):
    inputs = torch.tensor([START, 4, 8]).expand(len(features.grid), 1, -1)
    return Batch(features, inputs, torch.tensor([4, 8, END]).expand_as(inputs), None, [*range(len(inputs))], 1)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_equals_torchs(smoothing):
    torch.manual_seed(0)
    logits, targets = torch.randn(7, 11), torch.tensor([4, 9, PAD, 10, 1, PAD, 4])
    loss, log_likelihood = smoothed_loss(logits.log_softmax(1), targets, smoothing)
    expected = functional.cross_entropy(logits, targets, ignore_index=PAD, label_smoothing=smoothing, reduction="sum")
    assert_close(loss, expected)
    assert_close(log_likelihood, -functional.cross_entropy(logits, targets, ignore_index=PAD, reduction="none"))


@pytest.mark.parametrize("decoder", ["lstm", "attention_lstm", "transformer"])
def test_scheduled_sampling_swaps_in_the_models_own_words(tiny, decoder):
    model = model_of(tiny.decoder(decoder))
    model.decoder.embedding.bias.data[9] = 99
    config = CrossEntropyConfig(name="cross_entropy", label_smoothing=0, word_dropout=0, scheduled_sampling=1)
    inputs = torch.tensor([START, 4, 4, 4, 4]).expand(50, 5, -1)
    mixed = CrossEntropy(model, config).mix_in_own_words(inputs, model.decoder.remember(tiny.features(50)), 0.25)
    assert (mixed[..., 0] == START).all() and set(mixed[..., 1:].flatten().tolist()) == {4, 9}
    assert (mixed[..., 1:] == 9).float().mean().item() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("decoder", ["attention_lstm-hard", "transformer-grounded"])
def test_a_pass_without_gradients_freezes_no_weight_under_autocast(tiny, decoder):
    sampling = CrossEntropyConfig(name="cross_entropy", label_smoothing=0, word_dropout=0, scheduled_sampling=1)
    for objective in (self_critical(tiny, decoder), CrossEntropy(model_of(tiny.decoder(decoder)), sampling).train()):
        with torch.autocast("cpu", torch.bfloat16):
            loss = objective(batch(tiny.features(3)), 0.5)
        loss.summed.backward()
        assert [name for name, each in objective.named_parameters() if each.grad is None or not each.grad.any()] == []


def test_the_reward_counts_the_end_and_neither_case_nor_punctuation():
    """The first two have the same share of the reference's n-grams, but only one ends where it does."""
    ((dangling, ending, written),) = Rewards(settings(), examples())(
        [["man with a", "with a hat", "With a, hat."]], [0]
    )
    assert written == ending > 1.3 * dangling > 0


def test_the_reward_for_truth():
    config = settings(cider=0, true_object=1, false_object=4)
    rewards = Rewards(config, examples([None, ("frisbee",), ("cat", "kazoo")]))
    samples = ["A puppy.", "A dog and a frisbee.", "A dog, dogs and a cat.", "Two kazoos."]
    assert rewards([samples] * 2, [0, 1]).tolist() == [[0, 0, 0, 0], [1, 1, -3, -4]]
    assert rewards.applies.tolist() == [False, True, True]
    with pytest.raises(CaptionerError, match="needs the pictures' objects"):
        Rewards(config, examples())


def test_pictures_without_a_reward_are_learnt_by_cross_entropy(tiny):
    config, features = settings(min_references=2, cross_entropy=0.5), tiny.features(3)
    objective = SelfCritical(model_of(tiny.decoder("lstm", dropout=0.0)), config, Rewards(config, examples())).train()
    objective.reward = lambda tokens, examples: torch.ones(1, 8) if examples == [2] else None
    first_two = batch(type(features)(*(part[:2] for part in features)))
    imitation, _ = objective.cross_entropy(
        first_two.inputs, first_two, objective.decoder.remember(first_two.pictures), 0.1
    )
    assert_close(objective(batch(features), 0).summed, 0.5 * imitation.summed)


def test_equal_rewards_teach_nothing(tiny):
    objective = self_critical(tiny)
    objective.reward = lambda tokens, examples: torch.tensor([[1.0], [5.0]]).expand(2, 8)
    assert objective(batch(tiny.features(2)), 0).summed.item() == 0


@pytest.mark.parametrize("decoder", ["lstm", "attention_lstm", "transformer"])
def test_self_critical_training_raises_the_reward_even_with_one_reference(tiny, decoder):
    objective, features, rewards = self_critical(tiny, decoder), tiny.features(3), []
    optimizer = torch.optim.Adam(objective.parameters(), 0.005)
    for _ in range(50):
        loss, total, count = objective(batch(features), 0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        rewards.append(total / count)
    assert sum(rewards[-5:]) > 2 * sum(rewards[:5])
