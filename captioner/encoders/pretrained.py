"""Finding a pretrained CNN's weights, on the model hub or in a file, and building it through timm."""

import hashlib
import logging
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import nn

from captioner.errors import CaptionerError

log = logging.getLogger(__name__)
WEIGHTS_FILE = "model.safetensors"


def load_pretrained(name: str, file: Path | None, expected_sha256: str | None) -> tuple[nn.Module, str]:
    """The network, frozen, and the SHA-256 of its weights."""
    try:
        # Only timm's own architectures: a name in a model file must not be able to point at anything else.
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        config = None
    if config is None:
        raise CaptionerError(f"encoder.name: timm has no model {name!r}; use a name such as resnet50.a1_in1k")

    weights = file or _download(name, config.hf_hub_id, config.hf_hub_filename or WEIGHTS_FILE)
    if not weights.is_file():
        raise CaptionerError(f"{weights}: the encoder's weights are not there; name them with {_HOW_TO_NAME}")
    with weights.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    if expected_sha256 not in (None, sha256):
        raise CaptionerError(
            f"{weights}: these are not the {name} weights that the model was trained on (SHA-256 {expected_sha256}); "
            f"name the right file with {_HOW_TO_NAME}"
        )
    try:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(weights)})
    except Exception as error:  # safetensors, torch and timm each have their own for a wrong or damaged file.
        raise CaptionerError(f"{weights}: cannot be read as weights of {name}; check the file and the name") from error
    return network.eval().requires_grad_(False), sha256


_HOW_TO_NAME = "encoder.file=FILE in training, or --encoder-file FILE"


def _download(name: str, repository: str | None, filename: str) -> Path:
    if not repository:
        raise CaptionerError(f"the model hub has no weights for {name}; name a file with {_HOW_TO_NAME}")
    cached = try_to_load_from_cache(repository, filename)  # Makes no request, so a later run works offline.
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading the encoder %s, once.", name)
    try:
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # The hub's errors depend on its HTTP library, which changes between releases.
        raise CaptionerError(
            f"cannot download the encoder {name} ({type(error).__name__}): connect to the internet, or fetch "
            f"{filename} from huggingface.co/{repository} and name it with {_HOW_TO_NAME}"
        ) from error
