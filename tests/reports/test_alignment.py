"""From a picture, through a trained decoder, to the drawn map: attention lands where the object is."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageChops
from torch import nn
from torch.nn import functional

import captioner
from captioner.datasets.shapes import Shape, draw
from captioner.reports.overlay import levels, overlay

SIZE = (240, 120)


class CellColours(nn.Module):
    """An encoder whose cells see only their own pixels and whose pooled vector is blank: to know, one must look."""

    num_features = 3

    def __init__(self):
        super().__init__()
        self.pretrained_cfg = {"interpolation": "bilinear", "input_size": (3, 64, 64), "mean": [1] * 3, "std": [1] * 3}

    def forward_features(self, pixels):
        return functional.avg_pool2d(pixels, 16)

    def forward_head(self, grid, pre_logits):
        return torch.zeros(len(grid), 1)


def scene(rng):
    shape = Shape(rng.choice(["red", "green", "blue"]), "square", *((rng.randrange(4) + 0.5) / 4 for _ in "xy"), 0.11)
    tint = Image.new("RGB", SIZE, tuple(rng.randint(225, 255) for _ in "rgb"))  # So that the mean colour tells little.
    return shape, ImageChops.multiply(draw([shape], SIZE, background=255), tint)


@pytest.mark.parametrize("decoder", ["attention_lstm", "transformer"])
def test_the_colour_word_looks_at_the_object(command, overrides, monkeypatch, decoder):
    monkeypatch.setattr("captioner.encoders.encoder.load_pretrained", lambda *_: (CellColours(), "no weights"))
    rng = random.Random(0)
    Path("scenes").mkdir()
    for number in range(150):
        shape, picture = scene(rng)
        picture.save(f"scenes/{number}.png")
        Path(f"scenes/{number}.txt").write_text(f"{shape.colour} square\n" * 2)
    recipe = ["data=custom", "data.root=scenes", "trainer.epochs=4", "trainer.batch_size=6", "decoder.dropout=0"]
    recipe += ["decoder.layers=1", "data.val_fraction=0.1", "data.test_fraction=0.1"]
    recipe += ["decoder.doubly_stochastic=0"] * (decoder == "attention_lstm")
    assert command("train", *overrides("run", *recipe, decoder=decoder)).status == 0

    shapes, pictures = zip(*(scene(rng) for _ in range(20)), strict=True)
    hits = 0
    for shape, (_, (best,)) in zip(shapes, captioner.load("run").stream(pictures, explain=True), strict=True):
        drawn = np.asarray(overlay(Image.new("RGB", SIZE, "grey"), levels(best.attention)[0]).convert("L"))
        y, x = np.argwhere(drawn == drawn.max()).mean(0) / drawn.shape
        hits += best.words[0] == shape.colour and max(abs(x - shape.x), abs(y - shape.y)) < 1 / 8
    assert hits >= 19  # Chance would give one.
