"""What an exported file holds besides its graph. docs/export.md describes it. Nothing here imports torch."""

import base64
import json

import numpy as np
from pydantic import BaseModel

from captioner.datasets.source import DataSource
from captioner.model import format_1
from captioner.model.language import Language
from captioner.pictures.identity import SeenPictures
from captioner.pictures.preprocessing import Preprocessing
from captioner.text.vocabulary import SPECIAL_TOKENS

FORMAT_VERSION = 2
METADATA_KEY = "captioner"
_ARRAY_TYPES = {"trained_on": "<i8", "trained_on_appearances": "u1"}


class Metadata(BaseModel):
    format_version: int
    written_by: str
    preprocessing: Preprocessing
    language: Language
    grid: tuple[int, int] | None = None  # The attention's rows and columns, if the model has any.
    data: DataSource | None
    trained_on: str  # The arrays of `SeenPictures`, in base64.
    trained_on_appearances: str = ""

    @classmethod
    def parse(cls, text: str) -> "Metadata":
        """Of any released format."""
        fields = json.loads(text)
        if fields["format_version"] == 1:
            fields["language"] = format_1.language(fields["tokens"][len(SPECIAL_TOKENS) :], fields["max_length"])
        return cls.model_validate(fields)

    def seen_pictures(self) -> SeenPictures:
        return SeenPictures.from_arrays(
            {name: np.frombuffer(base64.b64decode(getattr(self, name)), kind) for name, kind in _ARRAY_TYPES.items()}
        )


def encode_seen(seen: SeenPictures) -> dict[str, str]:
    arrays = seen.to_arrays()
    return {name: base64.b64encode(arrays[name].astype(kind).tobytes()).decode() for name, kind in _ARRAY_TYPES.items()}
