"""Finding a font that can draw a label, whatever its script."""

from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

DEFAULT_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def font_for(text: str) -> Path:
    """The default font or, if that lacks some of the characters, the installed font that has the most of them."""
    needed = set(map(ord, text))
    if needed <= _characters(DEFAULT_FONT):
        return DEFAULT_FONT
    return max([DEFAULT_FONT, *_installed_fonts()], key=lambda font: len(needed & _characters(font)))


@cache
def _installed_fonts() -> list[Path]:
    from matplotlib.font_manager import findSystemFonts  # Slow to import, and most captions never need it.

    # Last Resort claims every character and draws a box for each. Short names are the regular weights.
    fonts = [Path(font) for font in findSystemFonts() if "LastResort" not in font]
    return sorted(fonts, key=lambda font: (len(font.name), font))


@cache
def _characters(font: Path) -> frozenset[int]:
    try:
        face = FT2Font(str(font))
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(face.get_charmap() if face.scalable else ())
