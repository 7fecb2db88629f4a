"""How a photo and its attention look, in figures and on the page alike."""

import numpy as np
from PIL import Image

from captioner.pictures.loading import Source, load_image

# RGBA for each of the 256 levels. The photo beneath turns grey, so its own colours are never taken for attention.
_LEVELS = (0, 90, 170, 255)
_COLOURS = ((10, 14, 44, 150), (110, 30, 110, 125), (240, 100, 30, 130), (255, 225, 50, 160))
PALETTE = np.stack([np.interp(range(256), _LEVELS, band) for band in np.transpose(_COLOURS)], 1).astype(np.uint8)


def thumbnail(source: Source, box: tuple[int, int]) -> Image.Image:
    """The upright picture at its own proportions, as large as fits in `box` (width, height)."""
    photo = load_image(source, min_size=box)
    scale = min(box[0] / photo.width, box[1] / photo.height)
    width, height = (max(1, round(edge * scale)) for edge in photo.size)
    return photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)


def levels(attention: np.ndarray) -> np.ndarray:
    """Maps (words, rows, columns) as bytes, each scaled to its own peak."""
    weights = np.nan_to_num(attention.astype(np.float32))
    peaks = weights.max(axis=(1, 2), keepdims=True)
    return np.round(255 * weights / np.where(peaks > 0, peaks, 1)).astype(np.uint8)


def overlay(photo: Image.Image, grid: np.ndarray) -> Image.Image:
    """The photo under one word's levels. The encoder saw it squashed, not cropped, so the grid stretches over it."""
    veil = Image.fromarray(grid).resize(photo.size, Image.Resampling.BICUBIC)
    veil.putpalette(PALETTE.tobytes(), "RGBA")
    return Image.alpha_composite(photo.convert("L").convert("RGBA"), veil.convert("RGBA")).convert("RGB")
