import io
import struct
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from captioner.pictures import MAX_PIXELS, conversion, loading
from captioner.pictures.budget import Budget
from captioner.pictures.finding import find_images
from captioner.pictures.loading import ImageError, load_image

CORNERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
SCENE = Image.fromarray(CORNERS).resize((96, 64), Image.Resampling.NEAREST)


def distance(a, b):
    assert (a.mode, a.size) == ("RGB", b.size)
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def encoded(image, form, **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", MAX_PIXELS)  # As the command does.

    def load(data, min_size=None):
        (tmp_path / "photo.jpg").write_bytes(data)  # The content decides, not the suffix.
        return load_image(tmp_path / "photo.jpg", min_size)

    return load


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "HEIF"])
def test_formats(form, load):
    if form == "HEIF":
        pytest.importorskip("pillow_heif").from_pillow(SCENE).save(buffer := io.BytesIO())
    assert distance(load(buffer.getvalue() if form == "HEIF" else encoded(SCENE, form)), SCENE) < 8


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright_once(form, orientation, load):
    stored = SCENE.copy()
    stored.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)  # The inverse turn.
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = load(encoded(ImageOps.exif_transpose(stored), form, exif=exif))
    assert distance(upright, SCENE) < 8
    assert distance(load_image(upright), upright) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_broken_metadata_does_not_lose_the_picture(form, exif, load):
    assert distance(load(encoded(SCENE, form, exif=exif)), SCENE) < 8


@pytest.mark.parametrize(("dtype", "white"), [("<u2", 65535), (">u2", 65535), ("<u2", 4095), ("i4", 255), ("f4", 1)])
def test_deep_grey_is_scaled(dtype, white, load):
    ramp = Image.fromarray((np.array([[0, 0.2, 0.8]]) * white).astype(dtype))
    assert np.asarray(load(encoded(ramp, "TIFF")))[0, :, 0].tolist() == [0, 51, 204]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "RGB", "I;16"])
def test_transparency_becomes_white(mode, load):
    options = {} if "A" in mode else {"transparency": (0, 0, 0) if mode == "RGB" else 0}
    assert load(encoded(Image.new(mode, (8, 8)), "PNG", **options), (1, 1)).getpixel((0, 0)) == (255, 255, 255)


def test_cmyk_and_first_frames(load):
    assert distance(load(encoded(SCENE.convert("CMYK"), "JPEG")), SCENE) < 8
    for form in ("GIF", "TIFF", "MPO", "PNG", "WEBP"):
        assert distance(load(encoded(SCENE, form, save_all=True, append_images=[ImageOps.invert(SCENE)])), SCENE) < 8


@pytest.mark.parametrize(("form", "size"), [("JPEG", (16, 24)), ("PNG", (32, 48))])
def test_min_size_reduces_in_proportion(form, size, load):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert load(encoded(SCENE, form, exif=exif), (16, 10)).size == size
    assert load(encoded(SCENE, form), (224, 224)).size == SCENE.size


def test_a_callers_image_is_left_as_it_was():
    mine = Image.open(io.BytesIO(encoded(SCENE, "JPEG", comment="mine")))
    assert load_image(mine) is not mine
    assert load_image(mine, (8, 8)).size == (24, 16)
    assert (mine.size, mine.info["comment"]) == (SCENE.size, b"mine")


def test_a_200_megapixel_jpeg_is_decoded_at_an_eighth(load):
    data = bytearray(encoded(SCENE.convert("L"), "JPEG"))  # The decoder fills in grey where the scan ends early.
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 12240, 16320)
    assert load(data, (1024, 1024)).size == (2040, 1530)


@pytest.mark.parametrize("side", [18_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_needs_only_the_header(side, load):
    data = bytearray(encoded(SCENE, "PNG"))
    struct.pack_into(">II", data, 16, side, side)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    with pytest.raises(ImageError, match="300 megapixels"):
        load(data)


@pytest.mark.parametrize(
    "data",
    [b"", b"<html>", encoded(SCENE, "PPM"), *(encoded(SCENE, form)[:-60] for form in ("JPEG", "PNG", "WEBP", "TIFF"))],
    ids=["empty", "page", "unlisted format", "cut JPEG", "cut PNG", "cut WebP", "cut TIFF"],
)
def test_bad_files_are_named(data, load):
    with pytest.raises(ImageError, match=r"photo\.jpg: (not a JPEG|damaged)"):
        load(data, (8, 8))


def test_a_missing_file_and_a_missing_extra_are_named(load, tmp_path, monkeypatch):
    with pytest.raises(ImageError, match=r"gone\.jpg: No such file"):
        load_image(tmp_path / "gone.jpg")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        load(b"\0\0\0\x18ftypheic" + bytes(20))


@pytest.fixture
def find(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["b.PNG", "a/z.jpg", "a/._z.jpg", "a.jpg/c.webp", "__MACOSX/x.jpg", ".cache/x.jpg", "notes.txt", "jpg"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    return lambda *names: [path.as_posix() for path in find_images(map(Path, names))]


def test_folders_are_walked_in_order_without_litter(find):
    assert find(".") == ["a/z.jpg", "a.jpg/c.webp", "b.PNG"]


def test_named_paths_are_always_taken_but_never_twice(find, tmp_path):
    named = ["b.PNG", "notes.txt", "gone.jpg"]
    assert find(*named, "b.PNG", ".", tmp_path, "a/z.jpg", "a/gone.jpg", ".cache") == [
        *named,
        *["a/z.jpg", "a.jpg/c.webp", "a/gone.jpg", ".cache/x.jpg"],
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_links_do_not_loop(find):
    Path("a/up").symlink_to("..")
    Path("a/self.jpg").symlink_to("self.jpg")
    assert find(".") == ["a/self.jpg", "a/z.jpg", "a.jpg/c.webp", "b.PNG"]


@pytest.mark.parametrize("mode", ["RGBA", "P", "I;16"])
def test_converting_in_strips_changes_no_pixel(mode, load, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (67, 50, 4), np.uint8)
    deep = Image.fromarray(noise[:, :, 0] * np.arange(67, dtype=np.uint16)[:, None])
    data = encoded(deep if mode == "I;16" else Image.fromarray(noise).convert(mode), "PNG")
    whole = load(data, (8, 8))
    monkeypatch.setattr(conversion, "STRIP_PIXELS", 300)
    assert load(data, (8, 8)) == whole


def test_pictures_that_exceed_the_budget_together_take_turns(monkeypatch):
    decoding, most, convert = [], [], loading.to_upright_rgb

    def counting(image, side):
        decoding.append(image)
        most.append(len(decoding))
        time.sleep(0.005)
        decoding.pop()
        return convert(image, side)

    monkeypatch.setattr(loading, "to_upright_rgb", counting)
    monkeypatch.setattr(loading, "PIXELS_AT_ONCE", Budget(1000))
    monkeypatch.setattr(loading, "HUGE_PIXELS", 1000)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(load_image, [encoded(SCENE, "PNG")] * 8)) == [SCENE] * 8
    assert max(most) == 1
