"""The decoders. Each module here holds one, and its name is that decoder's name in configs and model files."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from captioner.decoders.contract import Decoder
from captioner.encoders.features import FeatureShape
from captioner.errors import CaptionerError, describe_invalid

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def build_decoder(architecture: Mapping[str, Any], words: int, shape: FeatureShape) -> Decoder:
    """`architecture` is the decoder's `name` and its constructor's options."""
    options = dict(architecture)
    name = options.pop("name", None)
    if name not in NAMES:  # Checked first, so that a model file cannot import anything else.
        raise CaptionerError(f"decoder.name: there is no decoder {name!r}; choose from {', '.join(NAMES)}")
    module = importlib.import_module(f"{__name__}.{name}")
    kind: Any = next(kind for kind in Decoder.__subclasses__() if kind.__module__ == module.__name__)
    try:
        return kind(words, shape, **options)
    except ValidationError as error:
        raise CaptionerError(describe_invalid(error, "decoder.")) from error
    except ValueError as error:
        raise CaptionerError(f"decoder.{error}") from error
