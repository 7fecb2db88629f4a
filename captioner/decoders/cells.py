"""Recurrent cells: the plain RNN, the LSTM and its variants, and the GRU. docs/tour.md has their equations.

A cell takes one step. It reads an input x and its own state, and returns the new state: the hidden vector h, and for
the LSTMs also the cell vector c. Each of these is a tensor of (rows, size), with a row for each caption.

All of a cell's gates share two matrices, whose outputs are cut into one block for each gate. `x` arrives already
multiplied by `from_input`, since that can be done for all the words of a caption at once.
"""

from typing import Literal

import torch
from torch import Tensor, nn, sigmoid, tanh

CellName = Literal["rnn", "lstm", "peephole", "coupled", "gru"]
Nonlinearity = Literal["tanh", "relu"]
CellState = tuple[Tensor, ...]


class Cell(nn.Module):
    vectors = 2  # In its state: h and c.

    def __init__(self, inputs: int, size: int, blocks: int, *, hidden_bias: bool = True) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, blocks * size)
        self.from_hidden = nn.Linear(size, blocks * size, bias=hidden_bias)
        nn.init.uniform_(self.from_input.weight, -(size**-0.5), size**-0.5)

    def run(self, inputs: Tensor, state: CellState) -> tuple[Tensor, CellState]:
        """Step through inputs of (rows, time, inputs). Return every step's h, and the last state."""
        outputs = []
        for x in self.from_input(inputs).unbind(1):
            state = self(x, *state)
            outputs.append(state[0])
        return torch.stack(outputs, 1), state


class Rnn(Cell):
    """Elman 1990. The whole state is rewritten at every step."""

    vectors = 1

    def __init__(self, inputs: int, size: int, nonlinearity: Nonlinearity = "tanh") -> None:
        super().__init__(inputs, size, blocks=1)
        self.activation = tanh if nonlinearity == "tanh" else torch.relu

    def forward(self, x: Tensor, h: Tensor) -> CellState:
        h = self.activation(x + self.from_hidden(h))
        return (h,)


class Lstm(Cell):
    """Hochreiter and Schmidhuber 1997, with the forget gate of Gers et al. 2000."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, blocks=4)
        open_forget_gates(self.from_input.bias[size : 2 * size])

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> CellState:
        i, f, g, o = (x + self.from_hidden(h)).chunk(4, -1)  # input gate, forget gate, candidate, output gate
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)
        return h, c


class PeepholeLstm(Cell):
    """Gers and Schmidhuber 2000. Each gate also sees the cell vector, through one weight for each unit."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, blocks=4, hidden_bias=False)
        open_forget_gates(self.from_input.bias[:size])
        self.peep_forget, self.peep_input, self.peep_output = (nn.Parameter(torch.zeros(size)) for _ in range(3))

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> CellState:
        f, i, g, o = (x + self.from_hidden(h)).chunk(4, -1)
        c = sigmoid(f + self.peep_forget * c) * c + sigmoid(i + self.peep_input * c) * tanh(g)
        h = sigmoid(o + self.peep_output * c) * tanh(c)  # The output gate sees the new c.
        return h, c


class CoupledLstm(Cell):
    """The input gate is one minus the forget gate: the cell takes in only as much as it forgets."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, blocks=3, hidden_bias=False)
        # The forget gate starts at sigmoid(1) = 0.73. Near 1, as in the other LSTMs, it would shut the input gate.
        nn.init.ones_(self.from_input.bias[:size])

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> CellState:
        f, g, o = (x + self.from_hidden(h)).chunk(3, -1)
        c = sigmoid(f) * c + (1 - sigmoid(f)) * tanh(g)
        h = sigmoid(o) * tanh(c)
        return h, c


class Gru(Cell):
    """Cho et al. 2014. It has no cell vector: the update gate z blends the old h with a candidate."""

    vectors = 1

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, blocks=3)

    def forward(self, x: Tensor, h: Tensor) -> CellState:
        x_r, x_z, x_g = x.chunk(3, -1)
        h_r, h_z, h_g = self.from_hidden(h).chunk(3, -1)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)  # reset gate, update gate
        h = z * h + (1 - z) * tanh(x_g + r * h_g)
        return (h,)


@torch.no_grad()
def open_forget_gates(bias: Tensor) -> None:
    """Start the forget gates between 0.73 and 0.998, so that some units remember a few words and others a caption."""
    bias.copy_(torch.linspace(1, 6, len(bias)))
