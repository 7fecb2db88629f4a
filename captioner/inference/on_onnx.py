"""An exported file, run by ONNX Runtime. Nothing here imports torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from captioner.datasets.samples import Sample
from captioner.datasets.split_choice import SplitChoice
from captioner.decoding.captions import Caption, Found, Request
from captioner.decoding.options import Decoding
from captioner.errors import CaptionerError, Setting
from captioner.graph_cache import is_whole
from captioner.graphs.exported_file import FORMAT_VERSION, METADATA_KEY, Metadata
from captioner.inference.base import Captioner
from captioner.pictures.identity import SeenPictures
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Pixels
from captioner.sessions import open_session
from captioner.text.vocabulary import PAD


class OnnxCaptioner(Captioner):
    pictures_at_once = 16  # The file keeps finished pictures in its search, so a large batch waits for its slowest.
    batches_at_once = 2  # A search is many small steps on one core, and the next batch's encoder fills the others.

    def __init__(self, session: Any) -> None:
        metadata = Metadata.parse(_header(session))
        self.session, self.metadata = session, metadata
        self.is_format_1 = metadata.format_version == 1
        self.data, self.split = metadata.data, SplitChoice(keep_twins=not self.is_format_1)
        self.preprocessings, self.attends = [metadata.preprocessing], metadata.grid is not None
        self.styles = metadata.language.vocabulary.style_names

    @classmethod
    def open(cls, path: Path) -> "OnnxCaptioner":
        if not path.is_file():
            raise CaptionerError(f"{path}: no such model; `captioner export` writes one")
        content = path.read_bytes()  # Opened by its name, a graph could take its weights from any file beside it.
        try:
            session = open_session(content)
            if (version := json.loads(_header(session))["format_version"]) <= FORMAT_VERSION:
                if version > 1 and not is_whole(path):
                    raise ValueError("wrong checksum")
                return cls(session)
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise CaptionerError(f"{path}: damaged, or not written by `captioner export`; export it again") from error
        raise CaptionerError(f"{path}: format {version} is newer than this release reads; upgrade captioner")

    def check(self, options: Decoding, *, explain: bool = False) -> None:
        refuse({Setting("sample"): options.sample})
        if self.is_format_1:
            asked = {Setting(name): getattr(options, name) for name in ("prefix", "no_repeat_ngram")}
            refuse(asked | {"figures and reports": explain}, "a file exported by release 0.2.0")
        Request(options, self.metadata.language)

    def prepare(self, pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        return self.metadata.preprocessing.find_bad(pictures)

    def trained_on(self) -> SeenPictures:
        return self.metadata.seen_pictures()

    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        request = Request(options, self.metadata.language)
        inputs: dict[str, np.ndarray] = {
            **request.limits(),
            "pixels": np.stack([pixels for (pixels,) in batch]),
            "beam": np.array(options.width, np.int64),
            "length_penalty": np.array(options.length_penalty, np.float32),
        }
        found = self._run_format_1(inputs) if self.is_format_1 else Found(*self.session.run(Found._fields, inputs))
        return request.captions(found, self.metadata.grid, explain=explain)

    def _run_format_1(self, inputs: dict[str, np.ndarray]) -> Found:
        """It gives no token's own probability, so each gets an equal share of the caption's."""
        taken = {each.name: inputs[each.name] for each in self.session.get_inputs()}
        tokens, log_scores = self.session.run(["tokens", "log_scores"], taken)
        shares = log_scores * (tokens != PAD).sum(2).clip(min=1) ** (inputs["length_penalty"] - 1)
        nothing = np.zeros((len(tokens), 1), np.int64)
        return Found(log_scores, tokens, np.broadcast_to(shares[..., None], tokens.shape), nothing, nothing, nothing)

    def _caption_samples(self, batch: list[Sample], options: Decoding, explain: bool) -> list[list[Caption]]:
        return list(self._candidates([sample.record.path for sample in batch], options, explain))


def refuse(asked_for: Mapping[Any, object], file: str = "an exported file") -> None:
    for what, asked in asked_for.items():
        if asked:
            raise CaptionerError(f"{file} cannot serve ", what, "; do without, or use the file's source model")


def _header(session: Any) -> str:
    return session.get_modelmeta().custom_metadata_map[METADATA_KEY]
