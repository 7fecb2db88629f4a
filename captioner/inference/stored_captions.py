"""The captions of earlier evaluations, kept in the cache folder under a hash of everything that they depend on."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from captioner.atomic import atomic_write
from captioner.datasets.samples import Sample
from captioner.decoding.options import Decoding
from captioner.inference.base import Captioner
from captioner.paths import PACKAGE, cache_root
from captioner.pictures.digests import digest_file


def digest_models(files: Sequence[Path | None]) -> list[str]:
    """Call this before loading them: a run that is still training may replace its model at any moment."""
    return [digest_file(file) for file in files if file and file.is_file()]


class StoredCaptions:
    """Scores are not kept. They are computed again from these, so they always follow the references of the day."""

    def __init__(self, digests: list[str], captioner: Captioner, options: Decoding, samples: Sequence[Sample]) -> None:
        runtime = getattr(captioner, "runtime", None)  # The device and precision. An ONNX graph has no choice.
        recipe = [digests, asdict(options), str(runtime), _program(), [sample.digest for sample in samples]]
        self._file = cache_root() / "evaluations" / f"{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()}.json"

    def read(self) -> list[str] | None:
        try:
            return json.loads(self._file.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, captions: Sequence[str]) -> None:
        with suppress(OSError), atomic_write(self._file, durable=False) as file:  # They can be made again.
            file.write(json.dumps(captions).encode())


@cache
def _program() -> list[str]:
    """The source itself, since a researcher who edits a decoder or the search does not change the version."""
    return list(map(digest_file, sorted([*PACKAGE.rglob("*.py"), *PACKAGE.glob("encoders/*.safetensors")])))
