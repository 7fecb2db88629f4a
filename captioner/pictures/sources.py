"""The forms in which a program may hand over a picture."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin

from captioner.paths import expand_home
from captioner.pictures.loading import Encoded, ImageError, Source, blaming, open_picture_file

Picture = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any] | Encoded


def is_one_picture(value: object) -> bool:
    """Texts, bytes, files and arrays can all be iterated over. Only an array of four axes is several pictures.

    A mapping, or what cannot be iterated over, counts as one picture, which `as_source` then refuses.
    """
    if isinstance(value, np.ndarray):
        return value.ndim != 4 and value.dtype.kind not in "OU"
    single = (str, os.PathLike, bytes, bytearray, memoryview, Image.Image, Encoded, Mapping)
    is_iterable = hasattr(value, "__iter__") or hasattr(value, "__getitem__")
    return isinstance(value, single) or hasattr(value, "read") or not is_iterable


def as_source(picture: Picture) -> Source:
    """A path or bytes, which can be decoded later, or else an image that its owner may still change or close."""
    if isinstance(picture, Encoded):
        return picture
    if isinstance(picture, str | os.PathLike):
        return expand_home(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        return Encoded(bytes(picture))
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _file_of(picture) or picture
    if not hasattr(picture, "read"):
        raise ImageError(f"{type(picture).__name__} is not a path, bytes, a binary file, a Pillow image or an array")
    name = str(getattr(picture, "name", None) or "picture")
    if isinstance(picture, io.TextIOBase):
        raise ImageError(f'{name}: it was opened as text; open it with "rb"')
    return _read_whole(picture, name)


def _read_whole(file: IO[bytes], name: str) -> Encoded:
    with blaming(name):
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
    return Encoded.read(file, name)


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype.kind == "f" and array.ndim == 3 and array.size and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    is_grey = array.ndim == 2 and array.dtype.kind in "biuf"
    is_colour = array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype == np.uint8
    if not (array.size and (is_grey or is_colour)):
        raise ImageError(
            f"an array of {array.dtype} with shape {array.shape} is not a picture; give (height, width) for grey, "
            "or (height, width, 3 or 4) for RGB or RGBA, as uint8 or as floats from 0 to 1"
        )
    return Image.fromarray(array if array.dtype == np.uint8 else array.astype(np.float32))


def _file_of(image: Image.Image) -> Encoded | None:
    """The file of a JPEG that is still as it was opened.

    A large JPEG's file is decoded at a fraction of its size, which gives slightly different pixels from shrinking the
    whole picture. Going back to the file gives a path and its opened image the same caption.
    """
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or image.tell():
        return None
    name = os.fsdecode(image.filename) or "picture"
    if image.tile and image.fp is None:
        raise ImageError(f"{name}: its file was closed before the picture was read")
    try:
        if image.tile and image.fp:  # Not decoded yet.
            encoded = _read_whole(image.fp, name)
        elif image.filename:
            with open_picture_file(Path(name)) as encoded:
                pass
        else:
            return None
        with blaming(name), Image.open(io.BytesIO(encoded.data), formats=["JPEG"]) as saved:
            same = (saved.size, saved.mode, saved.getexif()) == (image.size, image.mode, image.getexif())
            return encoded if same and (image.tile or saved.tobytes() == image.tobytes()) else None
    except ImageError:
        return None
