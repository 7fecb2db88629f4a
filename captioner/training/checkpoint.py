"""All that a run needs to go on. Random numbers are not in it: each step seeds its own."""

import io
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.model.format_1 import upgrade_average
from captioner.training.run_folder import EpochMetrics

FORMAT_VERSION = 2


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    tally: list[float] = field(default_factory=lambda: [0.0, 0.0])  # The objective's figure in this epoch: sum, count.
    history: list[EpochMetrics] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    header: str  # With `tensors`, the whole model as in a model file, but not averaged.
    tensors: dict[str, Tensor]
    optimization: dict[str, Any]
    progress: Progress
    corpus: str  # The training set's fingerprint.

    def save(self, path: Path) -> None:
        content = io.BytesIO()  # Writing straight to a full disk, torch would hide the cause.
        torch.save({"format_version": FORMAT_VERSION, **vars(self), "progress": asdict(self.progress)}, content)
        with atomic_write(path) as file:
            file.write(content.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            if (version := content.pop("format_version")) > FORMAT_VERSION:
                raise CaptionerError(f"{path}: format {version} is newer than this release reads; upgrade captioner")
            if version == 1:
                state = content["optimization"]
                state["average"] = upgrade_average(state["average"], list(content["tensors"]))
            return cls(**content | {"progress": Progress(**content["progress"])})
        except (pickle.UnpicklingError, EOFError, RuntimeError, KeyError, TypeError, OSError) as error:
            raise CaptionerError(f"{path}: damaged; start a new run with init_from={path.parent} instead") from error
