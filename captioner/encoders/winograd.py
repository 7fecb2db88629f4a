"""A frozen 3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3) (Lavin and Gray 2016).

It is for float32 on a CPU, where PyTorch has no such algorithm. bfloat16 has too few digits for it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Along one axis, 4 outputs of a 3-tap filter over 6 inputs are OUTPUT @ ((FILTER @ taps) * (INPUT @ inputs)).
INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
FILTER = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # In 24ths.
OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
MIN_CHANNELS = 128  # With fewer, transforming the tiles costs what the shorter product saves.


class WinogradConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.into, self.back = _on_both_axes(INPUT), _on_both_axes(OUTPUT)
        taps = conv.weight.permute(2, 3, 1, 0).reshape(9, -1)
        self.weight = (_on_both_axes(FILTER) / 24**2 @ taps).view(36, conv.in_channels, conv.out_channels)
        self.bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()

    def forward(self, grid: Tensor) -> Tensor:
        images, channels, height, width = grid.shape
        padded = functional.pad(grid.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4)  # (images, rows, columns, channels, 6, 6), overlapping
        rows, columns = tiles.shape[1:3]
        spectra = self.into @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
        products = spectra.view(36, -1, channels) @ self.weight  # (36, tiles, out channels)
        products[7] += self.bias  # The one product that reaches all 16 outputs with weight 1.
        outputs = (self.back @ products.flatten(1)).view(4, 4, images, rows, columns, -1)
        whole = outputs.permute(2, 3, 0, 4, 1, 5).reshape(images, 4 * rows, 4 * columns, -1)
        return whole[:, :height, :width].contiguous().permute(0, 3, 1, 2)


def use_winograd(network: nn.Module) -> None:
    for name, conv in list(network.named_modules()):
        if type(conv) is nn.Conv2d and conv.in_channels >= MIN_CHANNELS:
            form = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
            if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros"):
                network.set_submodule(name, WinogradConv(conv))


def _on_both_axes(rows: list[list[int]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)
