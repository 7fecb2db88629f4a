"""An exported file, run by ONNX Runtime. Nothing here imports torch. docs/export.md describes the file."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from captioner.datasets.samples import Sample
from captioner.datasets.source import DataSource
from captioner.decoding.captions import Caption, spell
from captioner.decoding.options import Decoding
from captioner.errors import CaptionerError, needs_extra
from captioner.inference.base import Captioner
from captioner.pictures.identity import SeenPictures
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Pixels, Preprocessing
from captioner.text.vocabulary import MAX_CAPTION_TOKENS, SPECIAL_TOKENS, Vocabulary

with needs_extra("onnx"):
    import onnxruntime

FORMAT_VERSION = 1
METADATA_KEY = "captioner"


class Metadata(BaseModel):
    format_version: int
    written_by: str
    preprocessing: Preprocessing
    tokens: tuple[str, ...]  # By id, the special ones included.
    max_length: Annotated[int, Field(ge=1, le=MAX_CAPTION_TOKENS)]
    data: DataSource | None
    trained_on: str  # Little-endian 64-bit integers, in base64.


class OnnxCaptioner(Captioner):
    attends = False
    pictures_at_once = 16  # The file keeps finished pictures in its search, so a large batch waits for its slowest.

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise CaptionerError(f"{path}: no such model; `captioner export` writes one")
        try:
            self.session = open_session(str(path))
            header = self.session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            version = json.loads(header)["format_version"]
            if version <= FORMAT_VERSION:
                self.metadata = Metadata.model_validate_json(header)
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise CaptionerError(f"{path}: damaged, or not written by `captioner export`; export it again") from error
        if version > FORMAT_VERSION:
            raise CaptionerError(f"{path}: format {version} is newer than this release reads; upgrade captioner")
        self.vocabulary = Vocabulary(self.metadata.tokens[len(SPECIAL_TOKENS) :])
        self.data, self.preprocessings = self.metadata.data, [self.metadata.preprocessing]

    def check(self, options: Decoding, *, explain: bool = False) -> None:
        refused = {
            "--sample, --temperature, --top-k or --top-p": options.sample,
            "--prefix": options.prefix,
            "--no-repeat-ngram": options.no_repeat_ngram,
            "--attention or --report (in Python, explain)": explain,
        }
        refuse(refused)

    def prepare(self, pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        return self.metadata.preprocessing.find_bad(pictures)

    def trained_on(self) -> SeenPictures:
        return SeenPictures(np.frombuffer(base64.b64decode(self.metadata.trained_on), "<i8"))

    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        inputs = {
            "pixels": np.stack([pixels for (pixels,) in batch]),
            "beam": np.array(options.width, np.int64),
            "min_length": np.array(options.min_length, np.int64),
            "max_length": np.array(options.length_limit(self.metadata.max_length), np.int64),
            "length_penalty": np.array(options.length_penalty, np.float32),
        }
        tokens, log_scores = self.session.run(["tokens", "log_scores"], inputs)
        return spell(tokens.tolist(), log_scores.tolist(), self.vocabulary, options.top)

    def _caption_samples(self, batch: list[Sample], options: Decoding, explain: bool) -> list[list[Caption]]:
        return list(self._candidates([sample.record.path for sample in batch], options, explain))


def refuse(asked_for: Mapping[str, object]) -> None:
    for name, asked in asked_for.items():
        if asked:
            raise CaptionerError(f"an exported file cannot serve {name}; do without, or use the file's source model")


def open_session(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too, and need not be printed twice.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Pictures are decoded on these cores.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
