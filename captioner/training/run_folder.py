"""A run's folder: its files, and the guard against writing over one. Nothing here imports torch."""

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from captioner import __version__
from captioner.atomic import atomic_write
from captioner.datasets.split_choice import SPLIT_FILE
from captioner.errors import CaptionerError
from captioner.training.config import Config

LIBRARIES = ("torch", "torchvision", "timm", "pillow", "numpy", "nltk", "pycocotools", "hydra-core")
EpochMetrics = dict[str, Any]  # One epoch's line in the metrics log.


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.versions = path / "versions.json"
        self.metrics = path / "metrics.jsonl"
        self.curves = path / "curves.png"
        self.tensorboard = path / "tensorboard"
        self.split = path / SPLIT_FILE
        self.checkpoint = path / "checkpoint.pt"
        self.model = path / "model.safetensors"

    @contextmanager
    def claim(self, *, resuming: bool) -> Iterator[None]:
        """Hold the folder. The system frees the lock if this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise CaptionerError(f"{self.path}: another run is using this folder; choose another output_dir") from None
        try:
            # A run that failed before it learnt anything leaves only its config and versions, and may be replaced.
            someone_elses = self.config.exists() and not self.versions.exists()
            has_results = any(file.exists() for file in (self.checkpoint, self.model, self.metrics, self.curves))
            if not resuming and (has_results or someone_elses):
                raise CaptionerError(
                    f"{self.path} already holds a run; choose another output_dir, or go on with resume={self.path}"
                )
            if resuming and has_results and not self.checkpoint.exists():
                raise CaptionerError(f"{self.checkpoint} is gone; start a new run with init_from={self.path} instead")
            for partial in self.path.glob(".*.partial"):  # Left by a kill in the middle of a write.
                partial.unlink()
            yield
        finally:
            lock.release()

    def write_settings(self, config: Config) -> None:
        versions = {"captioner": __version__, "python": platform.python_version()}
        _write(self.versions, json.dumps(versions | {name: metadata.version(name) for name in LIBRARIES}, indent=2))
        _write(self.config, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True))

    def read_settings(self) -> dict[str, Any]:
        if not self.config.is_file():
            raise CaptionerError(f"{self.path} is not a run's folder: it has no {self.config.name}")
        try:
            return Config.check(yaml.safe_load(self.config.read_bytes())).model_dump(mode="json")
        except (yaml.YAMLError, CaptionerError) as error:
            raise CaptionerError(f"{self.config}: {' '.join(str(error).split())}") from error

    def write_metrics(self, history: Sequence[EpochMetrics]) -> None:
        _write(self.metrics, "\n".join(json.dumps(row) for row in history))

    def read_metrics(self) -> list[EpochMetrics]:
        try:
            return [json.loads(line) for line in self.metrics.read_bytes().splitlines() if line.strip()]
        except (FileNotFoundError, ValueError) as error:
            raise CaptionerError(f"{self.metrics}: missing or damaged; has the run finished an epoch?") from error


def best_epoch(history: Sequence[EpochMetrics]) -> EpochMetrics:
    """The epoch whose model is kept: the last one so marked, or else the first with the best CIDEr-D.

    With one validation image CIDEr-D is undefined, and ROUGE-L decides.
    """
    if history[-1].get("kept"):
        return history[-1]
    return max(history, key=lambda row: row.get("CIDEr-D") or row["ROUGE-L"] / 1000)


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(f"{text.rstrip()}\n".encode())
