"""The one picture loader, which training and captioning share."""

import hashlib
import io
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from PIL import Image, ImageFile, UnidentifiedImageError

from captioner.errors import CaptionerError
from captioner.pictures import MAX_PIXELS
from captioner.pictures.budget import Budget
from captioner.pictures.conversion import to_upright_rgb

HUGE_PIXELS = 30_000_000
MAX_BYTES = 2_000_000_000
PIXELS_AT_ONCE = Budget(150_000_000)
FILE_BYTES_AT_ONCE = Budget(500_000_000)

# Content, not the suffix, picks the decoder. Pillow's other ones are left out: EPS, for one, runs Ghostscript.
_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF"]
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")


class ImageError(CaptionerError):
    """One picture cannot be read. Others may be fine."""


@dataclass(frozen=True)
class Encoded:
    """The bytes of a picture's file."""

    data: bytes = field(repr=False)
    name: str = "picture"  # What messages call it.

    @classmethod
    def read(cls, file: IO[bytes], name: str) -> "Encoded":
        """The rest of a stream, which may be endless or give little at a time."""
        with blaming(name), io.BytesIO() as data:
            while chunk := file.read(1 << 20):
                data.write(chunk)
                _check_size(data.tell(), name)
            return cls(data.getvalue(), name)

    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


Source = Path | bytes | Encoded | Image.Image


def load_image(source: Source, min_size: tuple[int, int] | None = None) -> Image.Image:
    """Return a new upright 8-bit RGB picture, with transparency on white. Of an animation's file, the first frame.

    With `min_size` (width, height), a large picture may come back smaller, in proportion, but not below that size.
    """
    side = max(min_size) if min_size else None  # One bound for both axes holds whichever way the picture turns.
    if isinstance(source, bytes):
        source = Encoded(source)
    if isinstance(source, Encoded):
        return _decode(io.BytesIO(source.data), source.name, side)
    if isinstance(source, Image.Image):
        with blaming(getattr(source, "filename", "") or "picture"):
            return to_upright_rgb(source, side)
    with open_regular_file(Path(source)) as file:
        return _decode(file, str(source), side)


@contextmanager
def open_regular_file(path: Path) -> Iterator[IO[bytes]]:
    """Opening a FIFO would wait for ever, and a device may have no end."""
    with blaming(path):
        status = path.stat()
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):  # Opening a folder gives its own error.
            raise ImageError(f"{path}: a pipe or device, not a file")
        _check_size(status.st_size, path)
        file = path.open("rb")
    with file:
        yield file


@contextmanager
def open_picture_file(path: Path) -> Iterator[Encoded]:
    """The file's bytes, read once, so that what is hashed is what is decoded."""
    with open_regular_file(path) as file, FILE_BYTES_AT_ONCE.take(file.seek(0, io.SEEK_END)):
        file.seek(0)
        yield Encoded.read(file, str(path))


def _check_size(size: int, name: object) -> None:
    if size > MAX_BYTES:
        raise ImageError(f"{name}: over the limit of {MAX_BYTES // 10**9} GB for a picture; scale it down")


def _decode(file: IO[bytes], name: str, side: int | None) -> Image.Image:
    with blaming(name):
        image = open_header(file, name)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if side and image.format in ("JPEG", "MPO"):
            image.draft(None, (side, side))  # Decodes at 1/2, 1/4 or 1/8 of the size.
        with PIXELS_AT_ONCE.take(image.width * image.height), closing(image):
            if image.width * image.height < HUGE_PIXELS:
                return to_upright_rgb(image, side)
            # glibc gives each thread a heap, which keeps its size. Threads that come and go reuse one between them.
            with ThreadPoolExecutor(1) as passing_thread:
                return passing_thread.submit(to_upright_rgb, image, side).result()


def open_header(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    """The picture with its size and metadata, and no pixel decoded yet."""
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(4)
        if file.read(4) != b"ftyp" or file.read(4) not in _HEIF_BRANDS:
            raise ImageError(f"{name}: not a JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or HEIC picture") from None
    try:
        from pillow_heif import HeifImageFile  # Used directly: registering it would change the caller's Pillow.
    except ImportError:
        raise ImageError(f"{name}: HEIC needs the heic extra: pip install pillow-heif") from None
    file.seek(0)
    return HeifImageFile(file)


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Decoders raise many types of error on damaged data. Each becomes an `ImageError` that names the picture."""
    try:
        yield
    except ImageError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        pillows = 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)  # Pillow warns at its limit, and refuses at twice that.
        remedy = "scale it down" + ", or raise PIL.Image.MAX_IMAGE_PIXELS" * (pillows < MAX_PIXELS)
        raise ImageError(
            f"{name}: over the limit of {min(pillows, MAX_PIXELS) // 10**6} megapixels; {remedy}"
        ) from None
    except MemoryError as error:
        raise ImageError(f"{name}: not enough memory") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"damaged picture ({' '.join(str(error).split())})"
        raise ImageError(f"{name}: {cause}") from error
