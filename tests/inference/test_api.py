import io
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

import captioner
from captioner.model.file import load_model, save_model


@pytest.fixture
def paths(scenes):
    return sorted((scenes / "val2017").iterdir())


def test_paths_strings_and_pillow_images_agree(trained, paths):
    model = captioner.load(trained(), precision="fp32")
    assert model.caption(paths) == [model.caption(str(path)) for path in paths] == model.caption(map(Image.open, paths))
    with pytest.raises(captioner.ImageError, match=r"gone\.jpg"):
        model.caption("gone.jpg")


def test_an_ensemble_of_one_model_twice_is_that_model(trained, paths):
    twice = captioner.load(trained(), trained())
    assert len(twice.extractors) == 1 and twice.caption(paths) == captioner.load(trained()).caption(paths)


def test_an_ensemble_needs_one_vocabulary(trained, tmp_path):
    model = load_model(trained())
    save_model(replace(model, language=replace(model.language, pieces=model.language.pieces[::-1])), tmp_path / "other")
    with pytest.raises(captioner.CaptionerError, match="different words"):
        captioner.load(trained(), tmp_path / "other", encoder_file=model.encoder.spec.file)


@pytest.mark.parametrize("decoder", ["attention_lstm", "transformer"])
def test_explanations_follow_the_winning_beam(trained, paths, decoder):
    model = captioner.load(trained(decoder), precision="fp32")
    for path, (best,) in model.stream(paths[:4], captioner.Decoding(beam=4, length_penalty=0), explain=True):
        assert best.attention.shape == (len(best.words), 2, 2) and len(best.probabilities) == len(best.words)
        # With every word forced, what is left of the score is the end token's probability.
        forced = captioner.Decoding(prefix=best.text.removesuffix("."), max_length=len(best.words), length_penalty=0)
        ((_, (end,)),) = model.stream(str(path), forced)
        assert best.score == pytest.approx(math.prod(best.probabilities) * end.score, rel=1e-3)


def scores(model, pictures):
    """A tiny model gives many pictures one caption, but never one score."""
    return [result[0].score for _, result in model.stream(pictures)]


def test_every_form_of_picture_is_read_when_it_is_handed_over(trained, paths):
    model, paths = captioner.load(trained(), precision="fp32"), paths[:4]
    images = [Image.open(path).copy() for path in paths]
    images[0].save(film := io.BytesIO(), "TIFF", save_all=True, append_images=images[1:])

    def reusing(canvas, draw):
        for image in images:
            draw(canvas, image)
            yield canvas

    def closing(open_file):
        for path in paths:
            with open_file(path) as opened:
                yield opened

    expected = scores(model, paths)
    assert len(set(expected)) == 4
    for pictures in (
        reusing(images[0].copy(), Image.Image.paste),
        reusing(np.array(images[0]), np.copyto),
        closing(Image.open),
        closing(lambda path: path.open("rb")),
        ImageSequence.Iterator(Image.open(film)),
        [path.read_bytes() for path in paths],
        np.stack(images) / 255,
    ):
        assert scores(model, pictures) == expected
    data = paths[0].read_bytes()
    assert {model.caption(one) for one in (data, io.BytesIO(data), np.array(images[0]))} == {model.caption(paths[0])}


def test_a_large_jpeg_and_its_opened_image_agree_until_it_is_changed(trained, paths, tmp_path):
    model, path = captioner.load(trained(), precision="fp32"), tmp_path / "large.jpg"
    Image.open(paths[0]).resize((900, 700)).save(path)
    with Image.open(path) as opened, Image.open(path) as loaded, Image.open(path) as painted:
        loaded.load()
        painted.paste("red", (0, 0, 450, 700))
        *same, other = scores(model, [path, opened, opened, loaded, painted])
    assert same == pytest.approx(same[:1] * 4, rel=1e-5) and other != pytest.approx(same[0], rel=1e-5)


@pytest.mark.parametrize("bad", [b"junk", np.zeros((3, 8, 8)), np.zeros((0, 0)), io.StringIO("a"), None])
def test_what_is_no_picture_fails_alone(bad, trained, paths):
    (_, error), (_, good) = captioner.load(trained()).stream([bad, paths[0]])
    assert isinstance(error, captioner.ImageError) and good[0].text


def test_loading_pictures_changes_nothing_for_the_process():
    program = """
import warnings, numpy, tqdm
from PIL import Image
Image.init()
state = lambda: (Image.MAX_IMAGE_PIXELS, list(warnings.filters), dict(Image.OPEN))
before = state()
import captioner.inference.base
from captioner.pictures.loading import ImageError, load_image
try:
    load_image(b"\\0\\0\\0\\x18ftypheic" + bytes(20))
except ImageError:
    assert state() == before
    print("same")
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "same\n"


def test_arguments_of_the_wrong_type_are_named(trained, paths):
    model = captioner.load(trained(), precision="fp32")
    with pytest.raises(captioner.CaptionerError, match=r"Decoding\(beam=5\)"):
        model.caption(paths[0], {"beam": 5})
    for bad in ({"image": paths[0].read_bytes()}, None):
        with pytest.raises(captioner.ImageError, match=f"{type(bad).__name__} is not a path"):
            model.caption(bad)
