"""The model file: one safetensors file, so loading it runs no code. docs/models.md describes the format."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import safetensors.torch
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from captioner import __version__
from captioner.atomic import atomic_write
from captioner.datasets.source import DataSource
from captioner.decoders import build_decoder
from captioner.encoders.encoder import Encoder, EncoderSpec
from captioner.errors import CaptionerError
from captioner.model.model import Model, Standardizer
from captioner.paths import BUNDLED, is_exported
from captioner.text.vocabulary import MAX_CAPTION_TOKENS, Vocabulary

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"


class Header(BaseModel):
    format_version: int
    written_by: str
    encoder: EncoderSpec
    decoder: dict[str, Any]
    vocabulary: tuple[str, ...]
    max_length: Annotated[int, Field(ge=1, le=MAX_CAPTION_TOKENS)]
    data: DataSource | None


def save_model(model: Model, path: Path) -> None:
    _write(*pack(model), path)


def bundle(source: Path, path: Path = BUNDLED) -> None:
    """Copy a model for the package: in half precision, and naming no data on the computer that trained it."""
    header, tensors = read_model_file(source)
    halved = {name: value.half() if name.startswith("decoder.") else value for name, value in tensors.items()}
    _write(header.model_copy(update={"data": None}).model_dump_json(), halved, path)


def _write(header: str, tensors: dict[str, Tensor], path: Path) -> None:
    # One key only: safetensors writes several in any order, and equal models should be equal files.
    metadata = {"captioner": f"{_checksum(header, tensors)} {header}"}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def load_model(path: Path, encoder_file: Path | None = None) -> Model:
    """`path` is a model file or a run's folder. `encoder_file` says where the encoder's weights are now."""
    header, tensors = read_model_file(path)
    try:
        return unpack(header, tensors, encoder_file)
    except (KeyError, AttributeError, RuntimeError) as error:
        raise CaptionerError(f"{path}: its weights do not fit its architecture; copy or train it again") from error


def read_model_file(path: Path) -> tuple[Header, dict[str, Tensor]]:
    if is_exported(path):
        raise CaptionerError(f"{path}: an exported file only captions; name the model that it was exported from")
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise CaptionerError(f"{file}: no such model; give a model file, or the folder of a run that has had an epoch")
    try:
        with safetensors.safe_open(file, "pt") as content:
            checksum, _, header = (content.metadata() or {})["captioner"].partition(" ")
            tensors = {name: content.get_tensor(name) for name in content.keys()}  # noqa: SIM118  It is no dict.
        if (version := json.loads(header)["format_version"]) > FORMAT_VERSION:
            raise CaptionerError(f"{file}: format {version} is newer than this release reads; upgrade captioner")
        if checksum != _checksum(header, tensors):
            raise ValueError("wrong checksum")
        return Header.model_validate_json(header), tensors
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CaptionerError(f"{file}: damaged, or not a captioner model; copy or train it again") from error


def pack(model: Model) -> tuple[str, dict[str, Tensor]]:
    header = Header(
        format_version=FORMAT_VERSION,
        written_by=__version__,
        encoder=model.encoder.spec,
        decoder=model.architecture,
        vocabulary=model.vocabulary.words,
        max_length=model.max_length,
        data=model.data,
    )
    tensors = {
        **model.decoder.state_dict(prefix="decoder."),
        **model.standardizer.state_dict(prefix="standardizer."),
        **{f"encoder.{name}": weight for name, weight in model.encoder.changed.items()},
        "trained_on": model.trained_on,
    }
    return header.model_dump_json(), {
        name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()
    }


def unpack(header: Header, tensors: dict[str, Tensor], encoder_file: Path | None = None) -> Model:
    def part(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value.float() for name, value in tensors.items() if name.startswith(prefix)}

    spec = replace(header.encoder, file=encoder_file.resolve()) if encoder_file else header.encoder
    vocabulary = Vocabulary(header.vocabulary)
    with torch.device("meta"):  # Allocates nothing, so memory is bounded by the file, whatever its header claims.
        decoder, standardizer = build_decoder(header.decoder, len(vocabulary), spec.shape), Standardizer(spec.shape)
    decoder.load_state_dict(part("decoder."), assign=True)
    standardizer.load_state_dict(part("standardizer."), assign=True)
    encoder = Encoder.restore(spec, part("encoder."))
    return Model(
        encoder,
        standardizer,
        decoder.eval(),
        header.decoder,
        vocabulary,
        header.max_length,
        header.data,
        tensors["trained_on"],
    )


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
