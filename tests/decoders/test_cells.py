"""Each cell against its equations."""

import pytest
import torch
from torch import sigmoid, tanh
from torch.testing import assert_close

from captioner.decoders.cells import Recurrent
from captioner.decoders.dropout import Dropout


def torch_gates(layer, x, h):
    kernel = layer.kernel
    return x @ kernel.weight_ih_l0.T + kernel.bias_ih_l0, h @ kernel.weight_hh_l0.T + kernel.bias_hh_l0


def own_gates(layer, x, h):
    return x @ layer.from_input.weight.T + layer.from_input.bias + h @ layer.from_hidden.weight.T


def rnn(layer, x, h):
    return (getattr(torch, layer.kernel.nonlinearity)(sum(torch_gates(layer, x, h))),)


def lstm(layer, x, h, c):
    i, f, g, o = sum(torch_gates(layer, x, h)).chunk(4, -1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def gru(layer, x, h):
    (xr, xz, xn), (hr, hz, hn) = (part.chunk(3, -1) for part in torch_gates(layer, x, h))
    z = sigmoid(xz + hz)
    return ((1 - z) * tanh(xn + sigmoid(xr + hr) * hn) + z * h,)


def peephole(layer, x, h, old):
    f, i, g, o = own_gates(layer, x, h).chunk(4, -1)
    forget, admit = sigmoid(f + old @ layer.peep_forget.diag()), sigmoid(i + old @ layer.peep_input.diag())
    new = forget * old + admit * tanh(g)
    return sigmoid(o + new @ layer.peep_output.diag()) * tanh(new), new


def coupled(layer, x, h, c):
    f, g, o = own_gates(layer, x, h).chunk(3, -1)
    c = torch.lerp(tanh(g), c, sigmoid(f))
    return sigmoid(o) * tanh(c), c


@pytest.mark.parametrize("time", [1, 4])
@pytest.mark.parametrize(
    ("equations", "nonlinearity"), [(rnn, "relu"), *((cell, "tanh") for cell in (rnn, lstm, gru, peephole, coupled))]
)
def test_two_layers_follow_their_equations(equations, nonlinearity, time):
    torch.manual_seed(0)
    stack = Recurrent(equations.__name__, 3, 5, 2, 0.0, nonlinearity).requires_grad_(False)
    for weight in stack.parameters():
        weight.normal_(std=0.5)
    inputs, state = torch.randn(2, 3, time, 3), tuple(torch.randn(stack.state_tensors, 2, 3, 5))
    lower, upper, expected = state[: stack.parts], state[stack.parts :], []
    for x in inputs.unbind(2):
        lower = equations(stack.layers[0], x, *lower)
        upper = equations(stack.layers[1], lower[0], *upper)
        expected.append(upper[0])
    assert_close(stack(inputs, state), (torch.stack(expected, 2), (*lower, *upper)))


@pytest.mark.parametrize("cell", ["lstm", "peephole"])
def test_a_known_cell_state(cell):
    stack = Recurrent(cell, 1, 2, 1, 0.0, "tanh").requires_grad_(False)
    for weight in stack.parameters():
        weight.zero_()
    forget, admit = torch.tensor([0.8, 0.8]).logit(), torch.tensor([0.5, 0.5]).logit()
    candidate, layer = torch.tensor([0.2, 0.6]).atanh(), stack.layers[0]
    if cell == "lstm":
        layer.kernel.bias_ih_l0[:6] = torch.cat([admit, forget, candidate])
    else:
        layer.from_input.bias[:6] = torch.cat([forget, admit, candidate])
    _, (_, c) = stack(torch.zeros(1, 1, 1, 1), (torch.zeros(1, 1, 2), torch.tensor([[[1.0, -0.5]]])))
    assert_close(c.flatten(), torch.tensor([0.9, -0.1]))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(333, 301))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    assert dropped.max().item() == pytest.approx(1 / 0.7)
    assert Dropout(0.3).eval()(torch.ones(5)).tolist() == [1] * 5
