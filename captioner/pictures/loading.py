"""Finding pictures, and the one loader that training and captioning share."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from captioner.errors import CaptionerError

MAX_PIXELS = 300_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif"}
)

# Content, not the suffix, picks the decoder. Pillow's other ones are left out: EPS, for one, runs Ghostscript.
_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF"]
try:
    from pillow_heif import register_heif_opener
except ImportError:
    pass
else:
    register_heif_opener()
    _FORMATS.append("HEIF")

_HEIC_SIGNATURES = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Both are global, so they are set once: changing them around each call would race between threads.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)  # Pillow's default is below a phone photo.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")  # Odd metadata, size.


class ImageError(CaptionerError):
    """One picture cannot be read. Others may be fine."""


def load_image(source: Path | Image.Image, min_size: tuple[int, int] | None = None) -> Image.Image:
    """Return a new upright 8-bit RGB picture, with transparency on white. Of an animation, the first frame.

    With `min_size` (width, height), a large picture may come back smaller, in proportion, but not below that size.
    """
    side = max(min_size) if min_size else None  # One bound for both axes holds whichever way the picture turns.
    name = (getattr(source, "filename", "") or "picture") if isinstance(source, Image.Image) else source
    try:
        if isinstance(source, Image.Image):
            return _decode(source, side)
        with Path(source).open("rb") as file:
            signature = file.peek(12)[4:12]
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if side and image.format in ("JPEG", "MPO"):
                image.draft(None, (side, side))  # Decodes at 1/2, 1/4 or 1/8 of the size.
            return _decode(image, side)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ImageError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down") from None
    except UnidentifiedImageError:
        if signature in _HEIC_SIGNATURES and "HEIF" not in _FORMATS:
            raise ImageError(f"{name}: HEIC needs the heic extra: pip install pillow-heif") from None
        raise ImageError(f"{name}: not a JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or HEIC picture") from None
    except Exception as error:  # Decoders raise many types on damaged data.
        cause = getattr(error, "strerror", None) or f"damaged picture ({' '.join(str(error).split())})"
        raise ImageError(f"{name}: {'not enough memory' if isinstance(error, MemoryError) else cause}") from error


def _decode(original: Image.Image, side: int | None) -> Image.Image:
    original.load()  # Before the orientation is read, because loading turns a TIFF upright by itself.
    image = _to_8_bits(original) if original.mode[0] in "IF" else original
    if image.mode == "La":
        image = image.convert("LA")
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        image = image.convert(mode)
    # Averaging boxes aliases, so it leaves the last factor of two to the caller's better filter.
    if side and (factor := min(image.size) // (2 * side)) > 1:
        image = image.reduce(factor)
    if mode == "RGBA":
        white = Image.new("RGB", image.size, "white")
        white.paste(image, mask=image)
        image = white
    if (turn := _turn(original)) is not None:
        image = image.transpose(turn)
    if image is original:
        image = image.copy()
    image.info = {}  # A kept orientation would be applied a second time.
    return image


def _turn(image: Image.Image) -> Image.Transpose | None:
    """ImageOps.exif_transpose also rewrites the metadata, which fails on tags that real cameras write."""
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata is no reason to lose the picture.
        return None


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow would clip to white.

    Sensors keep 10 or 12 bits in 16, and floats run to 1 or to 255, so white is the least usual range that fits.
    """
    values = np.array(image, dtype=np.float32)
    clear = values == image.info["transparency"] if "transparency" in image.info else None
    np.nan_to_num(values, copy=False, posinf=0, neginf=0)
    peak = float(values.max())
    white = 1 if image.mode == "F" and peak < 2 else next((w for w in (255, 1023, 4095, 65535) if peak <= w), peak)
    values *= 255 / white
    if clear is not None:
        values[clear] = 255
    return Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))


def find_images(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the pictures in files and folders lazily, each once, in order of name.

    A path that is no folder is yielded whatever it is, as is a folder that cannot be listed: loading names the fault.
    """
    walked: set[str] = set()  # Real paths of folders. Their files are not remembered, which keeps memory flat.
    named: set[tuple[str, str]] = set()

    def walk(folder: Path) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in walked:
            return
        walked.add(real)
        try:
            with os.scandir(folder) as entries:
                listing = sorted((entry.name, _is_folder(entry)) for entry in entries if not _is_litter(entry.name))
        except OSError:
            yield folder
            return
        for name, is_folder in listing:
            if is_folder:
                yield from walk(folder / name)
            elif _is_picture(name) and (real, name) not in named:
                yield folder / name

    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a forbidden or overlong path.
            yield from walk(path)
            continue
        parent = os.path.realpath(path.parent)
        found = parent in walked and _is_picture(path.name) and os.path.lexists(path)
        if not found and (parent, path.name) not in named:
            named.add((parent, path.name))
            yield path


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def _is_picture(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES and not _is_litter(name)
