from itertools import product

import pytest
import torch
from torch.testing import assert_close

from captioner.decoders import hard_attention
from captioner.decoders.contract import Output
from captioner.decoders.hard_attention import HardAttention


def test_the_penalty_is_summed_over_cells_and_ignores_padding(tiny):
    decoder = tiny.decoder("attention_lstm", doubly_stochastic=2.0)
    attention = torch.tensor([[[[0.5, 0.5], [1.0, 0.0], [0.3, 0.7]], [[0.5, 0.5]] * 3]])
    is_real = torch.tensor([[[True, True, False], [False] * 3]])
    penalty = decoder.extra_loss(Output(None, (), attention), is_real, torch.zeros(1, 2, 3))
    assert penalty.item() == pytest.approx(2.0 * ((1 - 1.5) ** 2 + (1 - 0.5) ** 2))


def test_hard_attention_draws_for_half_of_the_captions():
    torch.manual_seed(0)
    hard, weights = HardAttention(), torch.tensor([0.2, 0.8]).expand(1, 20_000, 2)
    used, log_probability = hard(weights, draws := hard.choose_captions(torch.zeros(1, 20_000, 1)))
    assert draws.float().mean().item() == pytest.approx(0.5, abs=0.01)
    assert set(used[draws].flatten().tolist()) == {0, 1}
    assert used[draws][:, 1].mean().item() == pytest.approx(0.8, abs=0.01)
    assert used[~draws].equal(weights[~draws]) and not log_probability[~draws].any()


def test_the_baseline_is_a_moving_average():
    hard, ones = HardAttention(), torch.ones(1, 2, 1, dtype=torch.bool)
    for _ in range(2):
        hard.loss(torch.ones(1, 2, 1, 1), torch.zeros(1, 2, 1), ones, torch.tensor([[[-8.0], [-12.0]]]))
    assert hard.baseline.item() == pytest.approx(-10 * (1 - 0.9**2))


@pytest.mark.parametrize("baseline", [0.0, -7.0])
def test_the_gradient_estimate_is_unbiased(tiny, monkeypatch, baseline):
    """Two words over six cells have 36 paths. The estimate's exact mean is the expected loss's gradient."""
    monkeypatch.setattr(hard_attention, "REINFORCE_WEIGHT", 1.0)  # The paper's 0.1 is a deliberate bias.
    monkeypatch.setattr(hard_attention, "ENTROPY_WEIGHT", 0.0)
    monkeypatch.setattr(hard_attention, "EXPECTATION_RATE", 0.0)
    decoder, features = tiny.decoder("attention_lstm-hard", dropout=0.0).train(), tiny.features(1)
    inputs, targets, is_real = torch.tensor([[[1, 5]]]), torch.tensor([[5], [2]]), torch.ones(1, 1, 2, dtype=torch.bool)
    expected_loss = mean_estimate = total = 0
    for path in product(range(6), repeat=2):
        cells = iter(path)  # Noise that is tiny at one cell makes the draw land there.
        monkeypatch.setattr(
            torch.Tensor,
            "exponential_",
            lambda noise, c=cells: noise.fill_(1).index_fill_(2, torch.tensor(next(c)), 1e-9),
        )
        decoder.hard.baseline.fill_(baseline)
        memory = decoder.remember(features)
        output = decoder(inputs, memory, decoder.start(memory, 1))
        log_likelihood = decoder.logits(output.hidden).log_softmax(1).gather(1, targets).view(1, 1, 2)
        probability = output.attention[0, 0, [0, 1], list(path)].prod()
        total += probability.item()
        expected_loss = expected_loss - probability * log_likelihood.sum()
        estimate = decoder.extra_loss(output, is_real, log_likelihood) - log_likelihood.sum()
        mean_estimate = mean_estimate + probability.detach() * estimate
    weights = list(decoder.parameters())
    assert total == pytest.approx(1)
    assert torch.autograd.grad(expected_loss, decoder.energy.weight, retain_graph=True)[0].abs().max() > 1e-3
    exact = torch.autograd.grad(expected_loss, weights, retain_graph=True)
    assert_close(torch.autograd.grad(mean_estimate, weights), exact)


def test_attention_is_additive_with_tanh(tiny):
    decoder, keys, hidden = tiny.decoder("attention_lstm"), torch.randn(2, 6, 16), torch.randn(2, 3, 32)
    energies = torch.tanh(keys[:, None] + (hidden @ decoder.query.weight.T)[:, :, None]) @ decoder.energy.weight[0]
    assert_close(decoder.attend(keys, hidden), energies.softmax(-1))
