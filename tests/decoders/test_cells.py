"""Each cell against its equations."""

import pytest
import torch
from torch import sigmoid, tanh
from torch.testing import assert_close

from captioner.decoders.cells import Lstm
from captioner.decoders.dropout import Dropout
from captioner.decoders.recurrent import Recurrent, run_quickly


def like_torchs(kind, layer, x, *state, **options):
    """torch's own cells are an independent statement of the same equations."""
    theirs = kind(x.shape[-1], state[0].shape[-1], **options)
    theirs.weight_ih, theirs.bias_ih = layer.from_input.weight, layer.from_input.bias
    theirs.weight_hh, theirs.bias_hh = layer.from_hidden.weight, layer.from_hidden.bias
    rows = [part.flatten(0, 1) for part in state]
    new = theirs(x.flatten(0, 1), rows if len(rows) > 1 else rows[0])
    return tuple(part.unflatten(0, x.shape[:2]) for part in (new if len(rows) > 1 else [new]))


def own_gates(layer, x, h):
    return x @ layer.from_input.weight.T + layer.from_input.bias + h @ layer.from_hidden.weight.T


def rnn(layer, x, h):
    return like_torchs(torch.nn.RNNCell, layer, x, h, nonlinearity=layer.activation.__name__)


def lstm(layer, x, h, c):
    return like_torchs(torch.nn.LSTMCell, layer, x, h, c)


def gru(layer, x, h):
    return like_torchs(torch.nn.GRUCell, layer, x, h)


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
    lower, upper, expected = state[: stack.vectors], state[stack.vectors :], []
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
        layer.from_input.bias[:6] = torch.cat([admit, forget, candidate])
    else:
        layer.from_input.bias[:6] = torch.cat([forget, admit, candidate])
    _, (_, c) = stack(torch.zeros(1, 1, 1, 1), (torch.zeros(1, 1, 2), torch.tensor([[[1.0, -0.5]]])))
    assert_close(c.flatten(), torch.tensor([0.9, -0.1]))


def test_the_lstm_kernel_equals_the_plain_cell_and_so_do_its_gradients():
    torch.manual_seed(0)
    cell, inputs, state = Lstm(3, 5), torch.randn(2, 4, 3), tuple(torch.randn(2, 2, 5))
    quick, plain = run_quickly(cell, inputs, state), cell.run(inputs, state)
    assert type(quick[0].grad_fn) is not type(plain[0].grad_fn)
    assert_close(quick, plain)
    assert_close(*(torch.autograd.grad(result[0].sum(), list(cell.parameters())) for result in (quick, plain)))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(333, 301))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    assert dropped.max().item() == pytest.approx(1 / 0.7)
    assert Dropout(0.3).eval()(torch.ones(5)).tolist() == [1] * 5
