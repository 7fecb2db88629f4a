"""A stack of recurrent cells, each reading the outputs of the one below."""

import torch
from torch import Tensor, nn

from captioner.decoders.cells import (
    Cell,
    CellName,
    CellState,
    CoupledLstm,
    Gru,
    Lstm,
    Nonlinearity,
    PeepholeLstm,
    Rnn,
)
from captioner.decoders.dropout import Dropout

GATED_CELLS = {"lstm": Lstm, "peephole": PeepholeLstm, "coupled": CoupledLstm, "gru": Gru}


class Recurrent(nn.Module):
    """Its state is the layers' states one after another, each tensor of (images, width, size)."""

    def __init__(
        self, cell: CellName, inputs: int, size: int, layers: int, dropout: float, nonlinearity: Nonlinearity
    ) -> None:
        super().__init__()
        if nonlinearity != "tanh" and cell != "rnn":
            raise ValueError(f"nonlinearity={nonlinearity} is only for cell=rnn")
        cells = [
            Rnn(below, size, nonlinearity) if cell == "rnn" else GATED_CELLS[cell](below, size)
            for below in [inputs] + [size] * (layers - 1)
        ]
        self.layers = nn.ModuleList(cells)
        self.dropout = Dropout(dropout)
        self.vectors = cells[0].vectors
        self.state_tensors = layers * self.vectors

    def top(self, state: CellState) -> Tensor:
        """The last layer's h."""
        return state[-self.vectors]

    def forward(self, inputs: Tensor, state: CellState) -> tuple[Tensor, CellState]:
        """From inputs of (images, width, time, inputs) to the last layer's h at each step, and the new state."""
        captions = inputs.shape[:2]
        rows = inputs.flatten(0, 1)
        new_state: list[Tensor] = []
        for index, cell in enumerate(self.layers):
            assert isinstance(cell, Cell)
            own = tuple(vector.flatten(0, 1) for vector in state[index * self.vectors : (index + 1) * self.vectors])
            rows, own = run_quickly(cell, self.dropout(rows) if index else rows, own)
            new_state += [vector.unflatten(0, captions) for vector in own]
        return rows.unflatten(0, captions), tuple(new_state)


def run_quickly(cell: Cell, inputs: Tensor, state: CellState) -> tuple[Tensor, CellState]:
    """`cell.run`, through torch's own LSTM kernel where that is quicker: for whole captions, in float32, on a CPU."""
    if type(cell) is not Lstm or inputs.shape[1] == 1 or not inputs.is_cpu or torch.is_autocast_enabled("cpu"):
        return cell.run(inputs, state)
    weights = [cell.from_input.weight, cell.from_hidden.weight, cell.from_input.bias, cell.from_hidden.bias]
    first = [vector.unsqueeze(0).contiguous() for vector in state]
    options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": True}
    outputs, h, c = torch.lstm(inputs, first, weights, train=cell.training, **options)  # type: ignore[call-overload]
    return outputs, (h[0], c[0])
