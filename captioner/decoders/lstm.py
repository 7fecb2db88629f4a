"""NIC: Show and Tell (Vinyals et al. 2015). The image is the first thing that the LSTM reads, and is not seen again."""

from pydantic import validate_call
from torch import Tensor, nn

from captioner.decoders.cells import CellName, Nonlinearity
from captioner.decoders.contract import Decoder, Layers, Memory, Output, Packing, Rate, Size, State, widen
from captioner.decoders.dropout import Dropout
from captioner.decoders.recurrent import Recurrent
from captioner.encoders.features import Features, FeatureShape


class LstmDecoder(Decoder):
    @validate_call
    def __init__(
        self,
        words: int,
        shape: FeatureShape,
        *,
        size: Size,
        layers: Layers,
        cell: CellName,
        nonlinearity: Nonlinearity,
        dropout: Rate,
    ) -> None:
        super().__init__(words, size)
        self.project = nn.Linear(shape.pooled, size)
        # Larger weights than usual, because this one input must be remembered for the whole caption.
        nn.init.kaiming_normal_(self.project.weight)
        self.recurrent = Recurrent(cell, size, size, layers, dropout, nonlinearity)
        self.dropout = Dropout(dropout)

    def remember(self, features: Features) -> Memory:
        """The state after the image has gone once through the LSTM, from zeros. That step predicts no word."""
        image = self.project(self.dropout(features.pooled))[:, None, None]  # (images, 1, 1, size)
        zeros = (image.new_zeros(image[:, 0].shape),) * self.recurrent.state_tensors
        return tuple(part[:, 0] for part in self.recurrent(image, zeros)[1])

    def start(self, memory: Memory, width: int) -> State:
        return tuple(widen(part, width) for part in memory)

    def forward(self, tokens: Tensor, memory: Memory, state: State, real: Tensor | None = None) -> Output:
        outputs, state = self.recurrent(self.dropout(self.embedding(tokens)), state)
        return Output(self.dropout(Packing(tokens.shape, real).pack(outputs)), state)
