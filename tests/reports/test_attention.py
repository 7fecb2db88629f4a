from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from captioner.errors import CaptionerError
from captioner.reports.attention import GAP, LABEL_HEIGHT, PHOTO_SIDE, save_attention_figure


@pytest.fixture
def draw(tmp_path):
    def run(entry):
        save_attention_figure(entry, tmp_path / "figures" / "out.png")
        with Image.open(tmp_path / "figures" / "out.png") as sheet:
            return sheet.copy()

    return run


@pytest.mark.parametrize("sideways", [False, True])
@pytest.mark.parametrize(
    ("size", "cell", "grid"),
    [((600, 300), (1, 5), (7, 7)), ((240, 700), (6, 0), (7, 7)), ((90, 60), (2, 1), (4, 9))],
)
def test_attention_lies_on_the_object(scene, centre, draw, size, cell, grid, sideways):
    sheet = draw(scene(size, cell, grid, sideways))
    step = (sheet.width - GAP) // 2
    block = centre(sheet.crop((GAP, GAP, step, sheet.height - GAP - LABEL_HEIGHT)), "B", "R")
    glow = centre(sheet.crop((GAP + step, GAP, 2 * step, sheet.height - GAP - LABEL_HEIGHT)), "R", "B")
    assert glow == pytest.approx(block, abs=4)  # A tenth of a cell: at an edge, smoothing leans outward.
    assert sheet.height - 2 * GAP - LABEL_HEIGHT == round(PHOTO_SIDE * size[1] / max(size))


def test_each_word_gets_its_own_map_in_reading_order(scene, centre, draw):
    attention = np.eye(49)[8:41:4].reshape(9, 7, 7)
    sheet = draw(replace(scene((300, 300)), words=["w"] * 9, probabilities=[0.5] * 9, attention=attention))
    for index, cell in enumerate(range(8, 41, 4), 1):
        left, top = GAP + index % 5 * (PHOTO_SIDE + GAP), GAP + index // 5 * (PHOTO_SIDE + LABEL_HEIGHT + GAP)
        glow = centre(sheet.crop((left, top, left + PHOTO_SIDE, top + PHOTO_SIDE)), "R", "B")
        assert glow == pytest.approx(((cell % 7 + 0.5) * 40, (cell // 7 + 0.5) * 40), abs=4)


def test_labels_show_any_word_and_its_probability(scene, draw):
    entry = scene()
    words = ["block", r"$\frac{$", "two\nlines", "猫", "\udcff", "long" * 200]
    sheets = [draw(replace(entry, words=[word])) for word in words] + [draw(replace(entry, probabilities=[0.2]))]
    assert len({sheet.tobytes() for sheet in sheets}) == len(sheets)
    assert len({sheet.size for sheet in sheets}) == 1


@pytest.mark.filterwarnings("error")
def test_a_map_of_zeros_highlights_nothing(scene, draw):
    sheet = draw(replace(scene(), attention=np.zeros((1, 7, 7))))
    assert len(sheet.crop((2 * GAP + PHOTO_SIDE, GAP + 70, 2 * (GAP + PHOTO_SIDE), GAP + 140)).getcolors()) == 1


def test_an_empty_caption_leaves_the_plain_photo(scene, draw):
    assert draw(replace(scene(), words=[], probabilities=[], attention=np.zeros((0, 7, 7)))).width < 2 * PHOTO_SIDE


def test_a_model_without_attention_says_so(scene, draw):
    with pytest.raises(CaptionerError, match="no attention"):
        draw(replace(scene(), attention=None))
