import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from PIL import Image

from captioner.encoders.feature_cache import FeatureCache
from captioner.encoders.features import Features, FeatureShape
from captioner.errors import CaptionerError
from captioner.pictures.digests import digest_files
from captioner.pictures.preprocessing import Preprocessing

PREPROCESSING = Preprocessing(32, "bicubic", (0, 0, 0), (1, 1, 1))


@pytest.fixture
def shelf(tmp_path):
    """Forty grey pictures, and a cache whose features are their shades."""
    paths = [tmp_path / f"{shade}.bmp" for shade in range(40)]
    for shade, path in enumerate(paths):
        Image.new("L", (8, 8), shade).save(path)
    cache, encoded = FeatureCache(tmp_path, "key", FeatureShape(1, 2, 3, 3)), []

    def extract(pixels):
        encoded.extend(pixels[:, 0, 0, 0].tolist())
        return Features(pixels[:, 0, :2].half(), pixels[:, 0, 0].half())

    def shades():
        digests = digest_files(paths, tmp_path)
        assert cache.fill(dict(zip(digests, paths, strict=True)), PREPROCESSING, extract) == {}
        return cache.read(digests).grid[:, 1, 2].tolist()

    return SimpleNamespace(paths=paths, cache=cache, encoded=encoded, shades=shades)


def test_each_picture_is_encoded_once(shelf):
    assert shelf.shades() == shelf.shades() == shelf.encoded == list(range(40))


def test_an_edit_that_keeps_size_and_date_is_noticed(shelf):
    shelf.shades()
    before = shelf.paths[0].stat()
    Image.new("L", (8, 8), 200).save(shelf.paths[0])
    os.utime(shelf.paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shelf.shades()[0] == 200


def test_a_picture_replaced_while_the_cache_fills_is_not_stored_under_the_old_digest(shelf, tmp_path):
    (digest,) = digest_files(shelf.paths[:1], tmp_path)
    Image.new("L", (8, 8), 200).save(shelf.paths[0])
    assert list(shelf.cache.fill({digest: shelf.paths[0]}, PREPROCESSING, None)) == [digest]
    assert digest not in shelf.cache


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: bytes(len(data)), lambda data: b"\1" + data[1:]])
def test_a_damaged_file_is_made_again(shelf, damage):
    shelf.shades()
    file = next(shelf.cache.folder.glob("*/*"))
    file.write_bytes(damage(file.read_bytes()))
    assert shelf.shades() == list(range(40)) and len(shelf.encoded) == 41


def test_several_runs_can_fill_it_at_once(shelf):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: shelf.shades(), range(4))) == [list(range(40))] * 4


def test_too_little_disk_is_found_before_encoding(shelf, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(CaptionerError, match=r"40 pictures need 720B.*CAPTIONER_CACHE"):
        shelf.shades()
    assert not shelf.encoded
