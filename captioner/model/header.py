"""The part of a model file that is JSON. docs/models.md describes it."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from captioner.datasets.source import DataSource
from captioner.datasets.split_choice import SplitChoice
from captioner.decoders.grounding import ConceptShape
from captioner.encoders.encoder import EncoderSpec
from captioner.model.language import Language

FORMAT_VERSION = 2


class Header(BaseModel):
    format_version: int
    written_by: str
    encoder: EncoderSpec
    decoder: dict[str, Any]
    concepts: ConceptShape | None = None  # None if the decoder is not grounded.
    language: Language
    data: DataSource | None
    split: SplitChoice = Field(default=SplitChoice(), exclude=True)  # From the run's folder, since it names pictures.


def without_paths(source: DataSource | None) -> DataSource | None:
    """How to read the data, with nothing of where it lies on this computer. None if the two cannot be parted."""
    if source is None:
        return None
    paths = {field.name: path for field in fields(source) if isinstance(path := getattr(source, field.name), Path)}
    inside: dict[str, Any] = {name: source.root / path for name, path in paths.items()} | {"root": source.root}
    if not all(path.is_relative_to(source.root) and "~" not in path.parts for path in inside.values()):
        return None
    return replace(source, **{name: path.relative_to(source.root) for name, path in inside.items()})
