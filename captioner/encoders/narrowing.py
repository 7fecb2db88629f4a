"""Narrowing the grid once, so that neither the cache nor each training step pays for all of the CNN's channels."""

import torch
from torch import Tensor


def fit_narrowing(grids: Tensor, channels: int) -> Tensor:
    """(channels, all channels): the principal components of the cells of `grids`, (images, cells, all channels)."""
    variances, directions = torch.linalg.eigh(grids.flatten(0, 1).cpu().float().T.cov())
    variances, directions = variances.flip(0)[:channels], directions.flip(1)[:, :channels]
    # Half-way to equal variances: the first components must not drown the others, nor the last ones' noise be blown up.
    scales = (variances / variances[0].clamp_min(1e-12)).clamp_min(1e-3) ** -0.25
    return (directions * scales).T.half().float().contiguous()  # Rounded, so that half precision stores it exactly.
