"""Image captioning with a CNN encoder and interchangeable decoders. docs/python.md describes this API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from captioner.decoding.captions import Caption
    from captioner.decoding.options import Decoding
    from captioner.encoders.clip import Clip
    from captioner.errors import CaptionerError
    from captioner.inference.base import Captioner
    from captioner.inference.loading import load
    from captioner.metrics.scorer import Scorer, score
    from captioner.pictures.loading import ImageError

__version__ = "0.3.0"
__all__ = ["Caption", "Captioner", "CaptionerError", "Clip", "Decoding", "ImageError", "Scorer", "load", "score"]

# Imported on first use: torch takes seconds to load, and scoring and `--help` have no need of it.
_HOMES = {
    "Caption": "decoding.captions",
    "Captioner": "inference.base",
    "CaptionerError": "errors",
    "Clip": "encoders.clip",
    "Decoding": "decoding.options",
    "ImageError": "pictures.loading",
    "Scorer": "metrics.scorer",
    "load": "inference.loading",
    "score": "metrics.scorer",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'captioner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"captioner.{_HOMES[name]}"), name)
