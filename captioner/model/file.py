"""The model file: one safetensors file, so loading it runs no code. docs/models.md describes the format."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
import yaml
from pydantic import TypeAdapter
from torch import Tensor

from captioner import __version__
from captioner.atomic import atomic_write
from captioner.datasets.source import DataSource
from captioner.datasets.split_choice import SplitChoice
from captioner.encoders.encoder import Encoder
from captioner.errors import CaptionerError
from captioner.model import format_1
from captioner.model.header import FORMAT_VERSION, Header, without_paths
from captioner.model.model import Model, Standardizer, new_decoder
from captioner.paths import BUNDLED, is_exported
from captioner.pictures.identity import SeenPictures

MODEL_FILE, CONFIG_FILE = "model.safetensors", "config.yaml"  # In a run's folder.


class StoredModel(NamedTuple):
    header: Header
    tensors: dict[str, Tensor]

    @classmethod
    def parse(cls, header: str, tensors: dict[str, Tensor]) -> "StoredModel":
        """Of any released format."""
        fields = json.loads(header)
        if fields["format_version"] == 1:
            fields, tensors = format_1.upgrade_header(fields), format_1.upgrade_tensors(tensors)
        return cls(Header.model_validate(fields), tensors)


def save_model(model: Model, path: Path) -> None:
    _write(*pack(model), path)


def bundle(source: Path, path: Path = BUNDLED) -> None:
    """Copy a model for the package: in half precision, and naming no data."""
    header, tensors = read_model_file(source)
    halved = {
        name: value.half() if value.ndim > 1 and value.is_floating_point() else value for name, value in tensors.items()
    }
    public = {"data": None, "encoder": replace(header.encoder, file=None)}
    _write(header.model_copy(update=public).model_dump_json(), halved, path)


def load_model(path: Path, encoder_file: Path | None = None, plugin: Path | None = None) -> Model:
    """`path` is a model file or a run's folder. `encoder_file` says where the encoder's weights are now."""
    stored = read_model_file(path)
    try:
        return unpack(stored, encoder_file, plugin)
    except (KeyError, AttributeError, RuntimeError) as error:
        raise CaptionerError(f"{path}: its weights do not fit its architecture; copy or train it again") from error


def read_model_file(path: Path) -> StoredModel:
    if is_exported(path):
        raise CaptionerError(f"{path}: an exported file only captions; name the model that it was exported from")
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise CaptionerError(f"{file}: no such model; give a model file, or the folder of a run that has had an epoch")
    try:
        with safetensors.safe_open(file, "pt") as content:
            checksum, _, header = (content.metadata() or {})["captioner"].partition(" ")
            # Copied, or they would keep the file mapped, and on Windows its run could not replace it.
            tensors = {name: content.get_tensor(name).clone() for name in content.keys()}  # noqa: SIM118
        if (version := json.loads(header)["format_version"]) > FORMAT_VERSION:
            raise CaptionerError(f"{file}: format {version} is newer than this release reads; upgrade captioner")
        if checksum != _checksum(header, tensors):
            raise ValueError("wrong checksum")
        stored = StoredModel.parse(header, tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise CaptionerError(f"{file}: damaged, or not a captioner model; copy or train it again") from error
    stored.header.split = SplitChoice(keep_twins=version > 1)
    if version > 1 and file.name == MODEL_FILE:
        _add_paths(stored.header, file.with_name(CONFIG_FILE))
    return stored


def pack(model: Model) -> tuple[str, dict[str, Tensor]]:
    header = Header(
        format_version=FORMAT_VERSION,
        written_by=__version__,
        encoder=replace(model.encoder.spec, file=None),
        decoder=model.architecture,
        concepts=model.concept_shape,
        language=model.language,
        data=without_paths(model.data),
    )
    tensors = {
        **model.decoder.state_dict(prefix="decoder."),
        **model.standardizer.state_dict(prefix="standardizer."),
        **{f"encoder.{name}": weight for name, weight in model.encoder.changed.items()},
        **({} if model.encoder.narrowing is None else {"narrowing": model.encoder.narrowing}),
        **{name: torch.tensor(array) for name, array in model.trained_on.to_arrays().items()},
    }
    return header.model_dump_json(), {
        name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()
    }


def unpack(stored: StoredModel, encoder_file: Path | None = None, plugin: Path | None = None) -> Model:
    header = stored.header
    tensors = {name: value.float() if value.is_floating_point() else value for name, value in stored.tensors.items()}

    def under(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    spec = replace(header.encoder, file=encoder_file.absolute()) if encoder_file else header.encoder
    with torch.device("meta"):  # Allocates nothing, so memory is bounded by the file, whatever its header claims.
        decoder = new_decoder(header.decoder, len(header.language.vocabulary), spec.shape, header.concepts, plugin)
        standardizer = Standardizer(spec.shape)
    decoder.load_state_dict(under("decoder."), assign=True)
    standardizer.load_state_dict(under("standardizer."), assign=True)
    encoder = Encoder.restore(spec, under("encoder."), tensors.get("narrowing"))
    trained_on = SeenPictures.from_arrays({name: tensors[name].numpy() for name in tensors if "trained_on" in name})
    return Model(
        encoder, standardizer, decoder.eval(), header.decoder, header.language, header.data, trained_on, header.split
    )


def _add_paths(header: Header, config: Path) -> None:
    """A model file names no path, since it may be shared. The run that it lies in knows them."""
    try:
        settings = yaml.safe_load(config.read_bytes())
        data = TypeAdapter(DataSource).validate_python(settings["data"])
        encoder_file = TypeAdapter(Path | None).validate_python(settings["encoder"]["file"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return  # The model has been copied out of its run.
    header.data, header.encoder = data, replace(header.encoder, file=encoder_file)
    header.split = SplitChoice.of_run(config.parent, format_1=False)


def _write(header: str, tensors: dict[str, Tensor], path: Path) -> None:
    # One key only: safetensors writes several in any order, and equal models should be equal files.
    metadata = {"captioner": f"{_checksum(header, tensors)} {header}"}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
