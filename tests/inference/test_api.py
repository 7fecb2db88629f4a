import math
from dataclasses import replace

import pytest
from PIL import Image

import captioner
from captioner.model.file import load_model, save_model
from captioner.text.vocabulary import Vocabulary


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
    save_model(replace(model, vocabulary=Vocabulary(model.vocabulary.words[::-1])), tmp_path / "other")
    with pytest.raises(captioner.CaptionerError, match="different words"):
        captioner.load(trained(), tmp_path / "other")


@pytest.mark.parametrize("decoder", ["attention_lstm", "transformer"])
def test_explanations_follow_the_winning_beam(trained, paths, decoder):
    model = captioner.load(trained(decoder), precision="fp32")
    for path, (best,) in model.stream(paths[:4], captioner.Decoding(beam=4, length_penalty=0), explain=True):
        assert best.attention.shape == (len(best.words), 2, 2) and len(best.probabilities) == len(best.words)
        # With every word forced, what is left of the score is the end token's probability.
        forced = captioner.Decoding(prefix=best.text, max_length=len(best.words), length_penalty=0)
        ((_, (end,)),) = model.stream(str(path), forced)
        assert best.score == pytest.approx(math.prod(best.probabilities) * end.score, rel=1e-3)
