"""Finding a decoder by its name: among ours, those of installed packages, and those in a file that the user names.

A name never decides what is imported, so a model file cannot make us run anything.
"""

import importlib.util
import logging
import re
import sys
import traceback
from collections.abc import Mapping
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from captioner.decoders import AttentionLstmDecoder, Decoder, FeatureShape, LstmDecoder, TransformerDecoder
from captioner.errors import CaptionerError, Setting, describe_invalid

log = logging.getLogger(__name__)
ENTRY_POINTS = "captioner.decoders"
OURS = {"lstm": LstmDecoder, "attention_lstm": AttentionLstmDecoder, "transformer": TransformerDecoder}


def build_decoder(
    architecture: Mapping[str, Any], words: int, shape: FeatureShape, plugin: Path | None = None
) -> Decoder:
    """`architecture` is the decoder's `name` and its constructor's options."""
    options = dict(architecture)
    name = str(options.pop("name", None))
    known: dict[str, Any] = _installed() | (decoders_in(plugin) if plugin else {}) | OURS
    if name not in known:
        raise CaptionerError(
            f"there is no decoder {name!r} among {', '.join(known)}; name the file that defines it with ",
            Setting("plugin", "FILE.py"),
        )
    try:
        return known[name](words, shape, **options)
    except ValidationError as error:
        raise CaptionerError(describe_invalid(error, "decoder.")) from error
    except ValueError as error:
        raise CaptionerError(f"decoder.{error}") from error
    except TypeError as error:
        raise CaptionerError(f"the decoder {name} cannot be built from {', '.join(options)}: {error}") from error


def decoders_in(plugin: Path) -> dict[str, type[Decoder]]:
    """Run a Python file, and return the decoders that it defines. `GatedLstmDecoder` is named `gated_lstm`."""
    if not plugin.is_file():
        raise CaptionerError(Setting("plugin"), f": there is no file {plugin}")
    return _run(plugin.resolve(), plugin.read_bytes())


@cache
def _run(plugin: Path, _content: bytes) -> dict[str, type[Decoder]]:
    """Once for each version of the file."""
    loader = SourceFileLoader(f"captioner_plugin_{plugin.stem}", str(plugin))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)  # Dataclasses look for it there.
    try:
        loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(plugin)]
        place = f"{plugin}, line {lines[-1]}" if lines else plugin
        raise CaptionerError(f"{place}: {type(error).__name__}: {error}") from error
    found = {
        re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name.removesuffix("Decoder") or name).lower(): kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Decoder) and kind.__module__ == loader.name
    }
    if not found:
        raise CaptionerError(f"{plugin} defines no subclass of captioner.decoders.Decoder")
    if taken := found.keys() & OURS.keys():
        raise CaptionerError(
            f"{plugin}: the name {taken.pop()} belongs to one of captioner's decoders; rename the class"
        )
    return found


@cache
def _installed() -> dict[str, type[Decoder]]:
    found = {}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            found[entry.name] = entry.load()
        except Exception as error:  # One broken package must not stop the other decoders.
            log.warning("The installed decoder %s cannot be imported: %s", entry.name, error)
    return found
