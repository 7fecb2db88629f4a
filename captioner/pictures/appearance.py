"""What a picture looks like, in 24 bytes that hardly change when it is resized, squashed or recompressed.

 8 bytes  Its perceptual hash, from ImageHash. Copies share most of the bits, which is how they are found quickly.
15 bytes  A sketch of its thumbnail in colour. The hash alone would take a red circle for a blue square.
 1 byte   How far the sketch of a copy may stray, which is less for a simple picture.
"""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from captioner.pictures.loading import Encoded, ImageError, load_image

Appearances = NDArray[np.uint8]  # (pictures, BYTES)

# Model files store appearances, so a change to what these bytes mean needs a new format of model file.
BYTES = 24
HASH, SKETCH, TOLERANCE = slice(0, 8), slice(8, 23), 23
SIDE = 16
STEPS = 2  # Of the sketch and the tolerance, in each of a picture's 256 levels.
MAX_HASH_DISTANCE = 10


def measure_appearance(picture: Encoded) -> bytes:
    import imagehash  # It brings SciPy, which is slow to import.

    try:
        image = load_image(picture, (112, 112))
    except ImageError:
        return _equal_only(picture.data)
    small = image.resize((4 * SIDE, 4 * SIDE), Image.Resampling.BICUBIC)
    thumbnail = np.asarray(small.reduce(4), np.float32).reshape(-1, 3)
    departures = np.abs(thumbnail - np.median(thumbnail, axis=0))
    if departures.max() < 4:  # A blank picture has no look of its own to know it by.
        return _equal_only(repr(image.size).encode() + image.tobytes())
    sketch = np.rint(STEPS * (_directions() * thumbnail.ravel()).sum(axis=1)).astype(np.int64).astype(np.uint8)
    tolerance = round(STEPS * min(2.5 + 0.2 * float(np.median(departures)), 8))
    return np.packbits(imagehash.phash(small).hash).tobytes() + sketch.tobytes() + bytes([tolerance])


def look_alike(first: Appearances, second: Appearances) -> NDArray[np.bool_]:
    """Row by row, whether the two are the same picture."""
    differing_bits = np.bitwise_count(first[:, HASH] ^ second[:, HASH]).sum(axis=1)
    # The sketch is stored modulo 256, which leaves small differences exact.
    gaps = (first[:, SKETCH] - second[:, SKETCH]).astype(np.int8).astype(np.float32)
    tolerance = np.minimum(first[:, TOLERANCE], second[:, TOLERANCE])
    return (differing_bits <= MAX_HASH_DISTANCE) & (np.sqrt(np.square(gaps).mean(axis=1)) <= tolerance)


@cache
def _directions() -> NDArray[np.float32]:
    """Fixed random directions. Two thumbnails differ along them by about their root-mean-square difference.

    They come from a hash function because NumPy does not promise the same random numbers in every release.
    """
    count, values = SKETCH.stop - SKETCH.start, 3 * SIDE * SIDE
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"sketch").digest(count * values // 8), np.uint8))
    return ((2.0 * bits.reshape(count, values) - 1) / values**0.5).astype(np.float32)


def _equal_only(content: bytes) -> bytes:
    """An appearance with no tolerance, which only the same content has."""
    return hashlib.sha256(content).digest()[:TOLERANCE] + b"\0"
