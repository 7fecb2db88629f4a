"""A frozen encoder's features on disk, so that it runs once per picture.

Each picture has one file, named by its content, in a folder named by the encoder's weights, preprocessing and
precision: nothing can go stale. Files appear by renaming, so runs can be killed, or fill the cache together. A file
holds the grid and the pooled vector in float16, then a checksum, by which a damaged one is found and made again.
"""

import logging
import os
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from captioner.atomic import atomic_write
from captioner.encoders.features import Features, FeatureShape
from captioner.errors import CaptionerError
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Preprocessing, batched, load_ahead

log = logging.getLogger(__name__)
VERSION = 2  # Raise it when the picture loader's pixels or the files' layout change.


class FeatureCache:
    def __init__(self, root: Path, key: str, shape: FeatureShape) -> None:
        self.folder = root / "features" / f"{key}-v{VERSION}"
        self.shape = shape
        self.values = shape.cells * shape.channels + shape.pooled

    def __contains__(self, digest: str) -> bool:
        try:
            with open(self.file(digest), "rb") as file:  # noqa: PTH123
                content = file.read()
        except OSError:
            return False
        return content[2 * self.values :] == _checksum(digest, content[: 2 * self.values])

    def write(self, digest: str, values: np.ndarray) -> None:
        with atomic_write(Path(self.file(digest)), durable=False) as file:
            file.write((content := values.tobytes()) + _checksum(digest, content))

    def read(self, digests: Sequence[str]) -> Features:
        rows = np.empty((len(digests), self.values), np.float16)
        for row, digest in zip(rows, digests, strict=True):
            row[:] = np.fromfile(self.file(digest), np.float16, self.values)
        grid, pooled = torch.from_numpy(rows).split([self.values - self.shape.pooled, self.shape.pooled], dim=1)
        return Features(grid.unflatten(1, (self.shape.cells, self.shape.channels)).contiguous(), pooled.contiguous())

    def fill(
        self, pictures: Mapping[str, Path], preprocessing: Preprocessing, extract: Callable[[torch.Tensor], Features]
    ) -> dict[str, ImageError]:
        """Encode those of the pictures, given by digest, that are not here yet. Return the ones that are bad."""
        missing = [digest for digest in pictures if digest not in self]
        if not missing:
            return {}
        self._check_space(len(missing))
        failures: dict[str, ImageError] = {}
        progress = tqdm(missing, "Encoding", unit="picture", leave=False, disable=None)
        still_missing = (digest for digest in progress if digest not in self)  # Another run may be filling too.
        for group in batched(
            load_ahead(lambda digest: preprocessing.verified_pixels(pictures[digest], digest), still_missing), 32
        ):
            failures |= {digest: pixels for digest, pixels in group if isinstance(pixels, ImageError)}
            if good := {digest: pixels for digest, pixels in group if not isinstance(pixels, ImageError)}:
                grid, pooled = extract(torch.from_numpy(np.stack(list(good.values()))))
                for digest, row in zip(good, torch.cat([grid.flatten(1), pooled], 1).cpu().numpy(), strict=True):
                    self.write(digest, row)
        return failures

    def _check_space(self, pictures: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        needed, free = 2 * self.values * pictures, shutil.disk_usage(self.folder).free
        size, room = (tqdm.format_sizeof(amount, "B") for amount in (needed, free))
        if needed > free:
            raise CaptionerError(
                f"the features of {pictures:,} pictures need {size}, but {self.folder} has {room} free; "
                "free some space or set CAPTIONER_CACHE to a folder on another disk"
            )
        log.info("Encoding %s pictures, once: %s of disk in %s", f"{pictures:,}", size, self.folder)

    def file(self, digest: str) -> str:
        return f"{self.folder}{os.sep}{digest[:2]}{os.sep}{digest}"  # Building Paths would cost seconds on COCO.


def _checksum(digest: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(digest.encode())).to_bytes(4)
