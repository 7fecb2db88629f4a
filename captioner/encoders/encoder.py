"""A pretrained CNN that gives a grid of features and a pooled vector."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from timm.layers.attention_pool2d import AttentionPool2d
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as transforms

from captioner.encoders.features import Features, FeatureShape
from captioner.encoders.folding import attention_pool, fold_batch_norms, foldable_pairs
from captioner.encoders.pretrained import load_pretrained
from captioner.errors import CaptionerError
from captioner.pictures.preprocessing import Preprocessing
from captioner.runtime import Runtime

PICTURES_AT_ONCE = 16  # On a CPU a few at a time is fastest: their activations stay in the processor's cache.


@dataclass(frozen=True)
class EncoderSpec:
    """All that a model file needs to name its encoder."""

    name: str
    sha256: str
    file: Path | None
    preprocessing: Preprocessing
    shape: FeatureShape  # After any narrowing.


class Encoder(nn.Module):
    def __init__(self, network: nn.Module, spec: EncoderSpec) -> None:
        super().__init__()
        self.network: Any = network.to(memory_format=torch.channels_last)
        self.spec = spec
        self.changed: dict[str, Tensor] = {}  # The weights that differ from the pretrained ones.
        self.narrowing: Tensor | None = None  # (channels, the network's channels): a fixed map of each cell.

    @classmethod
    def create(cls, name: str, file: Path | None = None, size: int | None = None) -> "Encoder":
        network, sha256 = load_pretrained(name, file, None)
        config: Any = network.pretrained_cfg
        interpolation: Any = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
        size = size or config["input_size"][-1]
        if config.get("fixed_input_size") and size != config["input_size"][-1]:
            raise CaptionerError(f"encoder.size: {name} takes only pictures of size {config['input_size'][-1]}")
        preprocessing = Preprocessing(size, interpolation, tuple(config["mean"]), tuple(config["std"]))
        grid, pooled = _grid_and_pooled(network, torch.zeros(1, 3, size, size))
        shape = FeatureShape(grid.shape[2], grid.shape[3], grid.shape[1], pooled.shape[1])
        return cls(network, EncoderSpec(name, sha256, file and file.absolute(), preprocessing, shape))

    @classmethod
    def restore(cls, spec: EncoderSpec, changed: Mapping[str, Tensor], narrowing: Tensor | None = None) -> "Encoder":
        encoder = cls(load_pretrained(spec.name, spec.file, spec.sha256)[0], spec)
        for name, value in changed.items():
            encoder.changed[name] = encoder.network.get_parameter(name).copy_(value)
        encoder.narrowing = narrowing
        return encoder

    def narrow(self, narrowing: Tensor) -> None:
        self.narrowing = narrowing
        self.spec = replace(self.spec, shape=replace(self.spec.shape, channels=len(narrowing)))

    def unnarrowed(self) -> "Encoder":
        """The same network, not a copy, with all of its grid's channels."""
        shape = replace(self.spec.shape, channels=self.network.num_features)
        whole = Encoder(self.network, replace(self.spec, shape=shape))
        whole.changed = self.changed
        return whole

    def forward(self, pixels: Tensor) -> Features:
        """pixels: (images, size, size, 3) bytes, from `spec.preprocessing`."""
        preprocessing = self.spec.preprocessing
        scaled = transforms.to_dtype(pixels.permute(0, 3, 1, 2), torch.float32, scale=True)
        normalized = transforms.normalize(scaled, list(preprocessing.mean), list(preprocessing.std))
        if normalized.is_mps:  # There BatchNorm's gradient was wrong in channels-last until 2026.
            normalized = normalized.contiguous()
        grid, pooled = _grid_and_pooled(self.network, normalized)
        return Features(grid.flatten(2).mT, pooled).narrowed(self.narrowing)

    @torch.no_grad()
    def extract(self, pixels: Tensor, runtime: Runtime) -> Features:
        step = PICTURES_AT_ONCE if runtime.device.type == "cpu" else len(pixels)
        with runtime.autocast():
            parts = [self(part.to(runtime.device)) for part in pixels.split(step)]
        return Features(*map(torch.cat, zip(*parts, strict=True))).rounded()

    def fold(self) -> None:
        """Merge BatchNorm into the convolutions, at the price of being unable to train the network."""
        self.changed = {name: weight.detach().clone() for name, weight in self.changed.items()}
        self.requires_grad_(False)
        size = self.spec.preprocessing.size
        fold_batch_norms(self.network, foldable_pairs(self.network, torch.zeros(1, 3, size, size)))

    def freeze(self, runtime: Runtime) -> None:
        """Make the network as fast as it can be in torch."""
        self.fold()
        self.to(runtime.device, runtime.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def unfreeze(self, stages: int, runtime: Runtime) -> None:
        """Let the last `stages` stages learn. A stage is the layers that work at one resolution."""
        ends = [info["module"] for info in self.network.feature_info]
        if stages >= len(ends):
            raise CaptionerError(f"encoder.finetune_stages: {self.spec.name} has {len(ends) - 1} stages to fine-tune")
        layout = torch.contiguous_format if runtime.device.type == "mps" else torch.channels_last
        self.to(runtime.device, memory_format=layout)  # type: ignore[call-overload]
        names = [name for name, _ in self.network.named_modules()]
        first, last = (
            max(index for index, name in enumerate(names) if f"{name}.".startswith(f"{end}."))
            for end in (ends[-stages - 1], ends[-1])
        )
        for name, weight in self.network.named_parameters():
            if name.rpartition(".")[0] in names[first + 1 : last + 1]:
                self.changed[name] = weight.requires_grad_()
        if not any(weight.requires_grad for weight in self.parameters()):
            raise CaptionerError(f"encoder.finetune_stages: those stages of {self.spec.name} have no weights")

    def train(self, mode: bool = True) -> "Encoder":
        """BatchNorm keeps its statistics even in fine-tuning, so features never depend on the rest of a batch."""
        return super().train(False)

    def fingerprint(self) -> str:
        """Changes whenever the features would."""
        own = self.changed | ({} if self.narrowing is None else {"narrowing": self.narrowing})
        changed = safetensors.torch.save({name: weight.cpu().contiguous() for name, weight in own.items()})
        identity = (self.spec.name, self.spec.sha256, self.spec.preprocessing)
        return hashlib.sha256(repr(identity).encode() + changed).hexdigest()


def _grid_and_pooled(network: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    grid = network.forward_features(pixels)  # (images, channels, rows, columns)
    if grid.ndim != 4 or grid.shape[1] != network.num_features:
        raise CaptionerError(f"encoder.name: {network.pretrained_cfg['architecture']} is no CNN; choose one that is")
    head = getattr(network, "head", None)
    if isinstance(head, AttentionPool2d) and head.q is not None:
        return grid, attention_pool(head, grid.flatten(2).mT)
    return grid, network.forward_head(grid, pre_logits=True)
