"""From a decoded picture in any of Pillow's modes to upright 8-bit RGB."""

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

STRIP_PIXELS = 4_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def to_upright_rgb(original: Image.Image, min_side: int | None) -> Image.Image:
    """A new picture, with transparency on white. With `min_side`, a large one comes back smaller."""
    original.load()  # Before the orientation is read, because loading turns a TIFF upright by itself.
    # Averaging boxes aliases, so it leaves the last factor of two to the caller's better filter.
    factor = max(1, min(original.size) // (2 * min_side)) if min_side else 1
    # Each conversion makes a copy, so a large picture is converted in strips.
    rows = factor * max(1, STRIP_PIXELS // (original.width * factor))
    tops = range(0, original.height, rows)

    def strip_at(top: int) -> Image.Image:
        return original.crop((0, top, original.width, min(top + rows, original.height)))

    is_deep = original.mode[0] in "IF"
    peak = max(float(_finite_values(strip_at(top)).max()) for top in tops) if is_deep else 0
    image = Image.new("RGB", (-(-original.width // factor), -(-original.height // factor)), "white")
    for top in tops:
        strip = _to_8_bits(strip_at(top), peak) if is_deep else strip_at(top)
        if strip.mode == "La":
            strip = strip.convert("LA")
        if strip.mode != (mode := "RGBA" if strip.has_transparency_data else "RGB"):
            strip = strip.convert(mode)
        if factor > 1:
            strip = strip.reduce(factor)
        image.paste(strip, (0, top // factor), strip if mode == "RGBA" else None)
    return image if (turn := _turn(original)) is None else image.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """ImageOps.exif_transpose also rewrites the metadata, which fails on tags that real cameras write."""
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata is no reason to lose the picture.
        return None


def _finite_values(image: Image.Image) -> NDArray[np.float32]:
    return np.nan_to_num(np.array(image, dtype=np.float32), copy=False, posinf=0, neginf=0)


def _to_8_bits(image: Image.Image, peak: float) -> Image.Image:
    """Scale deep grey, which Pillow would clip to white.

    Sensors keep 10 or 12 bits in 16, and floats run to 1 or to 255, so white is the least usual range that fits.
    """
    values = _finite_values(image)
    clear = values == image.info["transparency"] if "transparency" in image.info else None
    white = 1 if image.mode == "F" and peak < 2 else next((w for w in (255, 1023, 4095, 65535) if peak <= w), peak)
    values *= 255 / white
    if clear is not None:
        values[clear] = 255
    return Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))
