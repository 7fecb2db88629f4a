"""Finding a pretrained CNN's weights, on the model hub or in a file, and building it through timm."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.models import PretrainedCfg
from torch import nn

from captioner.errors import CaptionerError, Setting

log = logging.getLogger(__name__)
WEIGHTS_FILE = "model.safetensors"
NAME_THE_FILE = Setting("encoder.file", "FILE")

# A file on the hub can be replaced, which would break every model that was trained on it.
REVISIONS = {
    "timm/resnet50_clip.openai": "ec3d92cf63a5f9d591f0d611b736895966c73076",
    "timm/vit_base_patch32_clip_224.openai": "a6f597a30f7b82c51704746581f9a4e41421e878",
}


def load_pretrained(name: str, file: Path | None, expected_sha256: str | None) -> tuple[nn.Module, str]:
    """The network, frozen, and the SHA-256 of its weights."""
    filename = _config(name).hf_hub_filename or WEIGHTS_FILE
    weights = file or download(name, filename, "the encoder", ["fetch it elsewhere and name it with ", NAME_THE_FILE])
    if not weights.is_file():
        raise CaptionerError(f"{weights}: the encoder's weights are not there; name them with ", NAME_THE_FILE)
    with weights.open("rb") as stream:
        is_safetensors = stream.peek(9)[8:9] == b"{"  # Not by its suffix: the hub's cache keeps files without one.
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    if expected_sha256 not in (None, sha256):
        raise CaptionerError(
            f"{weights}: these are not the {name} weights that the model was trained on (SHA-256 {expected_sha256}); "
            "name the right file with ",
            NAME_THE_FILE,
        )
    try:
        source = {"state_dict": safetensors.torch.load_file(weights)} if is_safetensors else {"file": str(weights)}
        with torch.random.fork_rng(devices=[]):  # Building a network draws random weights first.
            network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source)
    except Exception as error:  # safetensors, torch and timm each have their own for a wrong or damaged file.
        raise CaptionerError(f"{weights}: cannot be read as weights of {name}; check the file and the name") from error
    network.pretrained_cfg.pop("state_dict", None)  # type: ignore[operator, union-attr]
    return network.eval().requires_grad_(False), sha256


def download(name: str, filename: str, title: str, remedy: Sequence[object]) -> Path:
    """A file from the hub's repository for the encoder `name`. `remedy` is what to do without a network."""
    if not (repository := _config(name).hf_hub_id):
        raise CaptionerError(f"the model hub has no weights for {name}; name a file with ", NAME_THE_FILE)
    revision = REVISIONS.get(repository)
    cached = try_to_load_from_cache(repository, filename, revision=revision)  # No request, so it works offline.
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s %s, once.", title, name)
    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # The hub's errors depend on its HTTP library, which changes between releases.
        raise CaptionerError(
            f"cannot download {filename} from huggingface.co/{repository} ({type(error).__name__}): "
            "connect to the internet, or ",
            *remedy,
        ) from error


def _config(name: str) -> PretrainedCfg:
    try:
        # Only timm's own architectures: a name in a model file must not be able to point at anything else.
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        config = None
    if config is None:
        raise CaptionerError(f"encoder.name: timm has no model {name!r}; use a name such as resnet50.a1_in1k")
    return config
