import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from captioner.datasets import shapes
from captioner.pictures import digests, identity
from captioner.pictures.identity import Identity, SeenPictures, group_twins, identify
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Preprocessing

PHOTOS = sorted((Path(__file__).parents[2] / "data/photos").glob("*.jpg"))


@pytest.fixture
def saved(tmp_path):
    """The identities of pictures, each saved in a file of its own."""

    def save(images, suffix=".png", **options):
        start = len(list(tmp_path.iterdir()))
        paths = [tmp_path / f"{start + index}{suffix}" for index in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            image.save(path, **options)
        return identify(paths)

    return save


@pytest.mark.parametrize(
    ("size", "suffix", "options"),
    [
        (None, ".jpg", {"comment": "mine", "quality": 30}),
        ((224, 224), ".jpg", {}),
        ((100, 75), ".webp", {"quality": 50}),
        ((1300, 900), ".bmp", {}),
    ],
)
def test_copies_are_twins(size, suffix, options, saved):
    copies = saved([photo.resize(size or photo.size) for photo in map(Image.open, PHOTOS)], suffix, **options)
    originals = identify(PHOTOS)
    assert group_twins(originals + copies) == [0, 1, 2, 3, 4] * 2
    assert SeenPictures.of(originals[:2]).contains(copies) == [True, True, False, False, False]


def test_simple_pictures_that_differ_are_not_twins(saved):
    images = [Image.new("RGB", (side, side), colour) for side in (8, 12) for colour in ("red", "black", "white")]
    for stripes in (("blue", "white", "red"), ("green", "white", "red"), ("green", "white", "orange")):
        flag = Image.new("RGB", (90, 60))
        for index, colour in enumerate(stripes):
            flag.paste(colour, (30 * index, 0, 30 * index + 30, 60))
        images += [flag, flag.transpose(Image.Transpose.TRANSPOSE)]
    for seed in range(4):
        first, *rest = shapes.random_scene(random.Random(seed))
        kinds = [replace(first, colour=colour, kind=kind) for colour in shapes.COLOURS for kind in shapes.KINDS]
        images += [shapes.draw([shape, *rest]) for shape in kinds]
    assert group_twins(saved(images, ".bmp")) == list(range(len(images)))


def test_a_blank_picture_is_known_by_its_pixels(saved):
    blank = Image.new("RGB", (8, 8), "red")
    assert group_twins(saved([blank]) + saved([blank], ".bmp")) == [0, 0]


def test_a_coco_number_names_a_photo_and_bad_files_are_alone(tmp_path):
    names = ["COCO_val2014_000000000042.jpg", "1.jpg", "000000000042.jpg", "gone.jpg", "a/1.jpg"]
    (tmp_path / "a").mkdir()
    for name in set(names) - {"gone.jpg"}:
        (tmp_path / name).write_text(name)
    pictures = identify([tmp_path / name for name in names])
    assert group_twins(pictures) == [0, 1, 0, 3, 4] and group_twins([]) == []
    assert SeenPictures.of(pictures[:2]).contains([pictures[2], pictures[4]]) == [True, False]


def test_seen_pictures_are_stored_small_and_format_1_still_counts():
    pictures = identify(PHOTOS)
    named = [picture._replace(name=f"coco {index}") for index, picture in enumerate(pictures)]
    arrays = (SeenPictures.of(named[:2]) | SeenPictures.of(named[1:3])).to_arrays()
    assert sum(array.nbytes for array in arrays.values()) == 3 * 32
    old = SeenPictures.from_arrays({"trained_on": np.array(pictures[4].format_1_marks())})
    assert (SeenPictures.from_arrays(arrays) | old).contains(pictures) == [True, True, True, False, True]


def test_a_stored_appearance_still_matches():
    stored = SeenPictures(appearances=list(bytes.fromhex("c2924c5532bddfc88d0c9d918541d1ee6ca6fd9a4b06b710")))
    assert stored.contains(identify(PHOTOS)) == [True, False, False, False, False]


def test_a_warm_start_reads_no_picture(monkeypatch):
    cold = identify(PHOTOS)
    monkeypatch.setattr(digests, "open_picture_file", None)
    assert identify(PHOTOS) == cold


def test_a_crowd_with_one_hash_costs_no_more_for_each_picture(monkeypatch):
    compared, look_alike = [], identity.look_alike
    monkeypatch.setattr(identity, "look_alike", lambda a, b: compared.append(len(a)) or look_alike(a, b))

    def cost(count):
        compared.clear()
        crowd = [Identity("", bytes(8) + random.Random(n).randbytes(15) + b"\5", None) for n in range(count)]
        assert group_twins(crowd + crowd[:9]) == [*range(count), *range(9)]
        return sum(compared) / (count + 9)

    assert cost(1000) <= cost(100)


def test_pixels_are_refused_once_the_file_has_changed(tmp_path):
    preprocessing, path = Preprocessing(32, "bicubic", (0, 0, 0), (1, 1, 1)), tmp_path / "a.jpg"
    path.write_bytes(PHOTOS[0].read_bytes())
    (picture,) = identify([path])
    assert (preprocessing.verified_pixels(path, picture.digest) == preprocessing.pixels(PHOTOS[0])).all()
    path.write_bytes(PHOTOS[1].read_bytes())
    with pytest.raises(ImageError, match="changed"):
        preprocessing.verified_pixels(path, picture.digest)
