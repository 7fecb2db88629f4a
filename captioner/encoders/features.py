"""What an encoder gives and a decoder takes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Features(NamedTuple):
    grid: Tensor  # (images, rows * columns, channels), row by row
    pooled: Tensor  # (images, pooled)

    def to(self, device: torch.device, *, non_blocking: bool = False) -> "Features":
        return Features(*(part.to(device, non_blocking=non_blocking) for part in self))

    def narrowed(self, narrowing: Tensor | None) -> "Features":
        return self if narrowing is None else self._replace(grid=self.grid @ narrowing.to(self.grid.device).T)

    def rounded(self) -> "Features":
        """As the cache stores them, so that a picture gets one caption with or without the cache."""
        limit = torch.finfo(torch.float16).max
        return Features(*(part.float().clamp(-limit, limit).half() for part in self))


@dataclass(frozen=True)
class FeatureShape:
    rows: int
    columns: int
    channels: int
    pooled: int
    hints: int = 0  # Cells that follow the grid's and have no place in the picture. Grounding adds them.

    @property
    def cells(self) -> int:
        return self.rows * self.columns + self.hints
