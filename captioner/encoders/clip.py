"""Both halves of a CLIP model, as the judge in CLIPScore."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import safetensors.torch
import torch
from numpy.typing import NDArray
from open_clip.model import convert_to_custom_text_state_dict
from torch import Tensor
from torchvision.transforms import CenterCrop
from tqdm import tqdm

from captioner.encoders.pretrained import download
from captioner.encoders.text_tower import WEIGHTS_FILE
from captioner.errors import CaptionerError, Setting
from captioner.paths import expand_home
from captioner.pictures.loading import ImageError, load_image
from captioner.pictures.preprocessing import batched, load_ahead
from captioner.pictures.sources import Picture, as_source
from captioner.runtime import Runtime

# The published metric's model, by timm's name for its weights and open_clip's for its architecture.
PUBLISHED, ARCHITECTURE = "vit_base_patch32_clip_224.openai", "ViT-B-32-quickgelu"
CONFIG_FILE = "open_clip_config.json"
AT_ONCE = 32
DECODED_SIZE = (1024, 1024)  # Larger photos are decoded at a fraction of their size.
MAX_ASPECT = 16  # Only the middle square is seen. Enlarging the whole of a thin strip first could take gigabytes.


class Clip:
    """OpenAI's ViT-B/32, or the model in a folder that open_clip saved. It always runs in float32."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, device: str = "auto") -> None:
        self._device = Runtime.choose(device, "fp32").device
        if folder is None:
            remedy = ["fetch that repository elsewhere and name its folder with ", Setting("clip", "DIR")]
            weights = download(PUBLISHED, WEIGHTS_FILE, "CLIPScore's model", remedy)
        else:
            weights = expand_home(folder) / WEIGHTS_FILE
        config_file = weights.with_name(CONFIG_FILE)
        if folder is not None and not (weights.is_file() and config_file.is_file()):
            raise CaptionerError(f"{folder} is not a CLIP model's folder: it needs {CONFIG_FILE} and {WEIGHTS_FILE}")
        try:
            published = {"model_cfg": open_clip.get_model_config(ARCHITECTURE)}
            self._build(published if folder is None else json.loads(config_file.read_bytes()), weights)
        except Exception as error:  # json, open_clip, safetensors and torch each have their own.
            raise CaptionerError(
                f"{weights.parent}: damaged, or not a CLIP model with CLIP's own text tower"
            ) from error
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self.name = f"{'ViT-B-32-openai' if folder is None else 'file'}-{digest[:8]}"

    def _build(self, config: dict[str, Any], weights: Path) -> None:
        model, preprocessing = config["model_cfg"], config.get("preprocess_cfg", {})
        if any(key.startswith("hf_") for key in model["text_cfg"]) or model["text_cfg"].get("no_causal_mask"):
            raise ValueError("another tokeniser, or a tower that also reads the padding")
        model.pop("custom_text", None)
        with torch.random.fork_rng(devices=[]):  # Building a network draws random weights first.
            network = open_clip.CustomTextCLIP(**model)  # Unlike open_clip.CLIP, it takes texts without padding.
        network.load_state_dict(convert_to_custom_text_state_dict(safetensors.torch.load_file(weights)))
        self._network = network.eval().requires_grad_(False).to(self._device)
        self._tokenize = open_clip.SimpleTokenizer(context_length=network.context_length)
        options = {key: preprocessing.get(key) for key in ("mean", "std", "resize_mode", "interpolation")}
        self._transform = open_clip.image_transform(network.visual.image_size, is_train=False, **options)

    def embed_pictures(self, pictures: Sequence[Picture]) -> tuple[NDArray[np.float64], list[str]]:
        """(pictures, size) unit vectors, and a hash of each picture's pixels. A bad picture raises `ImageError`."""
        vectors, digests = [], []
        loaded = (result for _, result in load_ahead(self._load, pictures))
        for batch in batched(tqdm(loaded, "CLIP", len(pictures), unit="picture", leave=False, disable=None), AT_ONCE):
            pixels = []
            for result in batch:
                if isinstance(result, ImageError):
                    raise result
                pixels.append(result[0])
                digests.append(result[1])
            vectors.append(self._network.encode_image(torch.stack(pixels).to(self._device), normalize=True).cpu())
        return torch.cat(vectors).double().numpy(), digests

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """(texts, size) unit vectors. A text is cut at the model's limit, which for ViT-B/32 is 77 tokens."""
        vectors: dict[str, NDArray[np.float32]] = {}
        by_length = sorted(set(texts), key=lambda text: (len(text), text))
        for batch in batched(tqdm(by_length, "CLIP", unit="text", leave=False, disable=None), AT_ONCE):
            tokens = self._tokenize(batch).to(self._device)
            longest = int(tokens.argmax(1).max()) + 1  # The end token has the highest id. Nothing after it matters.
            embedded = self._network.encode_text(tokens[:, :longest], normalize=True)
            vectors.update(zip(batch, embedded.cpu().numpy(), strict=True))
        return np.array([vectors[text] for text in texts], np.float64)

    def _load(self, picture: Picture) -> tuple[Tensor, str]:
        image = load_image(as_source(picture), DECODED_SIZE)
        if max(image.size) > (longest := MAX_ASPECT * min(image.size)):
            image = CenterCrop((min(image.height, longest), min(image.width, longest)))(image)
        return self._transform(image), hashlib.sha256(image.tobytes()).hexdigest()
