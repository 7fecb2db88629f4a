from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from captioner.text.vocabulary import END, PAD, START, Vocabulary
from captioner.training.config import CrossEntropyConfig, SelfCriticalConfig
from captioner.training.objectives import CrossEntropy, SelfCritical
from captioner.training.word_loss import word_loss

VOCABULARY = Vocabulary(["a", "man", "with", "hat", "dog", "runs", "cat", "sits"])
REFERENCES = [[["a", "man", "with", "a", "hat"]], [["dog", "runs"]], [["cat", "sits"], ["a", "cat", "sits"]]]


def self_critical(tiny, variant="lstm"):
    model = SimpleNamespace(decoder=tiny.decoder(variant), vocabulary=VOCABULARY, max_length=5)
    return SelfCritical(model, SelfCriticalConfig(name="self_critical", samples=8, temperature=1), REFERENCES).train()


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_word_loss_equals_torchs(smoothing):
    torch.manual_seed(0)
    logits, targets = torch.randn(7, 11, requires_grad=True), torch.tensor([4, 9, PAD, 10, 1, PAD, 4])
    loss, log_likelihood = word_loss(logits, targets, smoothing)
    expected = functional.cross_entropy(logits, targets, ignore_index=PAD, label_smoothing=smoothing, reduction="sum")
    assert_close(loss, expected)
    assert_close(log_likelihood, -functional.cross_entropy(logits, targets, ignore_index=PAD, reduction="none"))
    assert_close(torch.autograd.grad(0.3 * loss, logits), torch.autograd.grad(0.3 * expected, logits))


def test_word_loss_in_bfloat16_is_close_to_float32s():
    torch.manual_seed(0)
    logits, targets = (3 * torch.randn(50, 5000)).bfloat16().requires_grad_(), torch.randint(4, 5000, (50,))
    loss = word_loss(logits, targets, 0.1)[0]
    expected = functional.cross_entropy(logits.float(), targets, label_smoothing=0.1, reduction="sum")
    assert_close(loss, expected, rtol=1e-3, atol=0)
    assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(expected, logits), rtol=0.02, atol=1e-6)


@pytest.mark.parametrize("decoder", ["lstm", "attention_lstm", "transformer"])
def test_scheduled_sampling_swaps_in_the_models_own_words(tiny, decoder):
    model = SimpleNamespace(decoder=tiny.decoder(decoder))
    model.decoder.embedding.bias.data[9] = 99
    config = CrossEntropyConfig(name="cross_entropy", label_smoothing=0, word_dropout=0, scheduled_sampling=1)
    inputs = torch.tensor([START, 4, 4, 4, 4]).expand(50, 5, -1)
    mixed = CrossEntropy(model, config).mix_in_own_words(inputs, model.decoder.remember(tiny.features(50)), 0.25)
    assert (mixed[..., 0] == START).all() and set(mixed[..., 1:].flatten().tolist()) == {4, 9}
    assert (mixed[..., 1:] == 9).float().mean().item() == pytest.approx(0.25, abs=0.05)


def test_the_reward_counts_the_end_token(tiny):
    """Both have the same share of the reference's n-grams, but only one ends where it does."""
    dangling, ending = (VOCABULARY.encode(text.split()) for text in ("man with a", "with a hat"))
    rewards = self_critical(tiny).rewards(torch.tensor([[[*dangling, END, PAD], [*ending, END, PAD]]]), [0])
    assert rewards[0, 1] > 1.3 * rewards[0, 0] > 0


def test_equal_rewards_teach_nothing(tiny):
    objective = self_critical(tiny)
    objective.rewards = lambda tokens, images: torch.tensor([[1.0], [5.0]]).expand(2, 8)
    loss, _ = objective.loss(SimpleNamespace(images=[0, 1]), objective.decoder.remember(tiny.features(2)), 0)
    assert loss.item() == 0


@pytest.mark.parametrize("decoder", ["lstm", "attention_lstm", "transformer"])
def test_self_critical_training_raises_the_reward_even_with_one_reference(tiny, decoder):
    objective, features, rewards = self_critical(tiny, decoder), tiny.features(3), []
    optimizer = torch.optim.Adam(objective.parameters(), 0.005)
    for _ in range(50):
        loss, (total, count) = objective.loss(
            SimpleNamespace(images=[0, 1, 2]), objective.decoder.remember(features), 0
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        rewards.append(total / count)
    assert sum(rewards[-5:]) > 2 * sum(rewards[:5])
