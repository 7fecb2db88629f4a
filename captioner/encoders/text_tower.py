"""CLIP's other half: the network that puts a text into the same space as the encoder's pooled vector."""

import hashlib
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from captioner.encoders.pretrained import download
from captioner.errors import CaptionerError, Setting
from captioner.paths import cache_root
from captioner.runtime import Runtime

log = logging.getLogger(__name__)

# The encoders that have a text tower, and open_clip's name for its architecture.
TOWERS = {
    "resnet50_clip.openai": "RN50-quickgelu",
    "resnet101_clip.openai": "RN101-quickgelu",
    "resnet50x4_clip.openai": "RN50x4-quickgelu",
}
WEIGHTS_FILE = "open_clip_model.safetensors"
TEXTS_AT_ONCE = 256


class TextTower:
    """Only training needs it. Each text's vector is kept in the cache folder, so later runs seldom load the network."""

    def __init__(self, encoder: str, runtime: Runtime) -> None:
        if encoder not in TOWERS:
            raise CaptionerError(
                Setting("grounding"), f": {encoder} has no text tower; choose from {', '.join(TOWERS)}, or turn it off"
            )
        self.encoder, self.runtime = encoder, runtime

    @cached_property
    def file(self) -> Path:
        return download(self.encoder, WEIGHTS_FILE, "the text tower of", ["train with ", Setting("grounding", "false")])

    def span(self) -> Tensor:
        """(width, size): orthonormal directions that hold every text's vector. There are fewer than it has numbers."""
        with safetensors.safe_open(self.file, "pt") as weights:
            return torch.linalg.qr(weights.get_tensor("text_projection").float().T).Q.T.contiguous()

    def embed(self, texts: Sequence[str]) -> Tensor:
        """(texts, size) unit vectors."""
        weights = hashlib.sha256(self.file.resolve().name.encode()).hexdigest()[:16]  # The hub names files by content.
        store = cache_root() / f"texts-{self.encoder}-{weights}-{self.runtime.precision}.sqlite"
        store.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(store, timeout=600)) as known:
                known.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")
                vectors = dict(known.execute("SELECT text, vector FROM vectors"))
                new = sorted(set(texts) - vectors.keys(), key=lambda text: (len(text), text))
                for start in tqdm(range(0, len(new), TEXTS_AT_ONCE), "Grounding", leave=False, disable=None, delay=1):
                    batch = new[start : start + TEXTS_AT_ONCE]
                    rows = [(text, row.tobytes()) for text, row in zip(batch, self._run(batch), strict=True)]
                    vectors.update(rows)
                    with known:
                        known.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise CaptionerError(f"{store}: {error}; free some space or delete this file") from error
        return torch.from_numpy(np.stack([np.frombuffer(vectors[text], np.float16) for text in texts])).float()

    @torch.no_grad()
    def _run(self, texts: list[str]) -> np.ndarray:
        network, tokenize = self._network
        tokens = tokenize(texts).to(self.runtime.device)
        longest = int(tokens.argmax(1).max()) + 1  # The end token has the highest id. Nothing after it matters.
        with self.runtime.autocast():
            return functional.normalize(network(tokens[:, :longest]).float()).half().cpu().numpy()

    @cached_property
    def _network(self) -> tuple[Any, Any]:
        import open_clip
        from open_clip.transformer import QuickGELU, TextTransformer

        log.info("Asking the encoder's text tower what the new words mean, once.")
        config = open_clip.get_model_config(TOWERS[self.encoder])
        network = TextTransformer(**config["text_cfg"], output_dim=config["embed_dim"], act_layer=QuickGELU)
        with safetensors.safe_open(self.file, "pt") as weights:
            network.load_state_dict({name: weights.get_tensor(name) for name in network.state_dict()})
        return network.eval().to(self.runtime.device), open_clip.get_tokenizer(TOWERS[self.encoder])
