"""Recurrent layers: the plain RNN, the LSTM and its variants, and the GRU.

A layer maps inputs (rows, time, inputs) and a state to outputs (rows, time, size) and the new state. The state is a
tuple of (rows, size) tensors: the hidden state h, and for the LSTMs also the cell state c.
"""

from abc import ABC, abstractmethod
from typing import Any, Literal

import torch
from torch import Tensor, nn

from captioner.decoders.dropout import Dropout

Cell = Literal["rnn", "lstm", "peephole", "coupled", "gru"]
Nonlinearity = Literal["tanh", "relu"]
LayerState = tuple[Tensor, ...]


@torch.no_grad()
def open_forget_gates(bias: Tensor) -> None:
    """Some units start with a memory of a few words, and others with one that outlasts any caption."""
    bias.copy_(torch.linspace(1, 6, len(bias)))


class TorchLayer(nn.Module):
    """The plain RNN, the LSTM and the GRU, on torch's own kernels."""

    def __init__(self, cell: Cell, inputs: int, size: int, nonlinearity: Nonlinearity = "tanh") -> None:
        super().__init__()
        self.kernel: Any
        self.step: Any
        if cell == "lstm":
            self.kernel, self.step = nn.LSTM(inputs, size, batch_first=True), torch.lstm_cell
            open_forget_gates(self.kernel.bias_ih_l0[size : 2 * size])
        elif cell == "gru":
            self.kernel, self.step = nn.GRU(inputs, size, batch_first=True), torch.gru_cell
        else:
            self.kernel = nn.RNN(inputs, size, nonlinearity=nonlinearity, batch_first=True)
            self.step = torch.rnn_tanh_cell if nonlinearity == "tanh" else torch.rnn_relu_cell

    def forward(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        paired = len(state) == 2  # torch takes (h, c) as a tuple, but h alone as a tensor.
        if inputs.shape[1] == 1:  # The sequence kernels repack their weights on each call, which one step cannot repay.
            new = self.step(inputs[:, 0], state if paired else state[0], *self.kernel.all_weights[0])
            state = tuple(new) if paired else (new,)
            return state[0].unsqueeze(1), state
        if torch.is_autocast_enabled(device := inputs.device.type):  # torch picks its kernel before autocast converts.
            inputs = inputs.to(torch.get_autocast_dtype(device))
        first = tuple(part.unsqueeze(0).to(inputs.dtype).contiguous() for part in state)
        outputs, last = self.kernel(inputs, first if paired else first[0])
        return outputs, tuple(part[0] for part in (last if paired else [last]))


class LstmVariant(nn.Module, ABC):
    """An LSTM that torch has no kernel for. Its first block of weights is the forget gate's."""

    def __init__(self, inputs: int, size: int, blocks: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, blocks * size)
        self.from_hidden = nn.Linear(size, blocks * size, bias=False)

    @abstractmethod
    def update(self, gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """The new h and c, from the gates before their activations."""

    def forward(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        h, c = state
        outputs = []
        for projected in self.from_input(inputs).unbind(1):  # One large product for all the steps.
            h, c = self.update(projected + self.from_hidden(h), c)
            outputs.append(h)
        return torch.stack(outputs, 1), (h, c)


class PeepholeLstm(LstmVariant):
    """The gates also see the cell state, through diagonal weights (Gers and Schmidhuber 2000)."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, blocks=4)
        open_forget_gates(self.from_input.bias[:size])
        self.peep_forget, self.peep_input, self.peep_output = (nn.Parameter(torch.zeros(size)) for _ in range(3))

    def update(self, gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        f, i, g, o = gates.chunk(4, -1)
        c = torch.sigmoid(f + self.peep_forget * c) * c + torch.sigmoid(i + self.peep_input * c) * g.tanh()
        return torch.sigmoid(o + self.peep_output * c) * c.tanh(), c  # The output gate sees the new state.


class CoupledLstm(LstmVariant):
    """The input gate is one minus the forget gate: the cell takes in only as much as it forgets."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size, blocks=3)
        nn.init.ones_(self.from_input.bias[:size])  # Only ajar: wide open, it would let nothing in.

    def update(self, gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        f, g, o = gates.chunk(3, -1)
        forget = f.sigmoid()
        c = forget * c + (1 - forget) * g.tanh()
        return o.sigmoid() * c.tanh(), c


class Recurrent(nn.Module):
    """A stack of layers over (images, width, time, inputs). Its state is theirs, one after another."""

    def __init__(
        self, cell: Cell, inputs: int, size: int, layers: int, dropout: float, nonlinearity: Nonlinearity
    ) -> None:
        super().__init__()
        if nonlinearity != "tanh" and cell != "rnn":
            raise ValueError(f"nonlinearity={nonlinearity} is only for cell=rnn")
        variant = {"peephole": PeepholeLstm, "coupled": CoupledLstm}.get(cell)
        self.layers = nn.ModuleList(
            variant(below, size) if variant else TorchLayer(cell, below, size, nonlinearity)
            for below in [inputs] + [size] * (layers - 1)
        )
        self.dropout = Dropout(dropout)
        self.parts = 1 if cell in ("rnn", "gru") else 2
        self.state_tensors = layers * self.parts

    def top(self, state: LayerState) -> Tensor:
        """The last layer's hidden state."""
        return state[-self.parts]

    def forward(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        lead = inputs.shape[:2]
        rows = inputs.flatten(0, 1)
        new_state: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            own = tuple(part.flatten(0, 1) for part in state[index * self.parts : (index + 1) * self.parts])
            rows, own = layer(self.dropout(rows) if index else rows, own)
            new_state += [part.unflatten(0, lead) for part in own]
        return rows.unflatten(0, lead), tuple(new_state)
