import json
import shutil
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image

import captioner

CAPTIONS = ["a red square", "two circles " * 60, "", "猫", "a dog", "a blue line over it", "x", "nothing at all"]
REFERENCES = [[f"shape {number}", "some dots"][: 1 + number % 2] for number in range(8)]


@pytest.fixture(scope="module")
def clip(clip_folder):
    return captioner.Clip(clip_folder, device="cpu")


@pytest.fixture(scope="module")
def pictures():
    colours = np.random.default_rng(0).integers(256, size=(8, 1, 2, 3), dtype=np.uint8)
    return [Image.fromarray(pair).resize((40 + 9 * number, 60)) for number, pair in enumerate(colours)]


@torch.no_grad()
def test_it_is_the_papers_formula_on_open_clips_own_pipeline(clip, clip_folder, pictures):
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{clip_folder}")

    def embed(texts):
        return model.eval().encode_text(open_clip.tokenize([f"A photo depicts {text}" for text in texts]), True)

    said, seen = embed(CAPTIONS), model.encode_image(torch.stack(list(map(transform, pictures))), True)
    cosines = (said * seen).sum(1)
    assert cosines.min() < 0 < cosines.max()
    alone = 2.5 * cosines.clamp(min=0)
    nearest = torch.stack([(embed(group) @ own).max() for group, own in zip(REFERENCES, said, strict=True)]).clamp(0)
    result = captioner.score(CAPTIONS, REFERENCES, pictures=pictures, clip=clip)
    assert result.per_image["CLIPScore"] == pytest.approx(100 * alone.numpy(), abs=1e-3)
    assert result.per_image["RefCLIPScore"] == pytest.approx(200 / (1 / alone + 1 / nearest).numpy(), abs=1e-3)
    assert result.scores["CLIPScore"] == pytest.approx(100 * alone.mean().item(), abs=1e-3)


def test_without_references_the_order_of_pictures_does_not_matter(clip, pictures):
    forward, backward = (captioner.score(CAPTIONS[::s], None, pictures=pictures[::s], clip=clip) for s in (1, -1))
    assert list(forward.scores) == ["CLIPScore"] and forward.signature == backward.signature
    assert forward.intervals["CLIPScore"] == pytest.approx(backward.intervals["CLIPScore"], abs=1e-3)
    other = captioner.score(CAPTIONS, None, pictures=[Image.new("RGB", (1, 500_000)), *pictures[1:]], clip=clip)
    assert other.signature != forward.signature and "|clip:file-" in other.signature


def test_bad_input(clip, clip_folder, pictures, tmp_path):
    for wrong in (pictures[:3], "photo.jpg", [], None):
        with pytest.raises(captioner.CaptionerError, match="pictures"):
            captioner.Scorer(REFERENCES, pictures=wrong, clip=clip)
    with pytest.raises(captioner.ImageError, match=r"gone\.jpg"):
        captioner.Scorer(None, pictures=[tmp_path / "gone.jpg"], clip=clip)
    with pytest.raises(captioner.CaptionerError, match=r"it needs open_clip_config\.json"):
        captioner.Clip(tmp_path)
    shutil.copy(clip_folder / "open_clip_config.json", tmp_path)
    (tmp_path / "open_clip_model.safetensors").write_text("cut short")
    with pytest.raises(captioner.CaptionerError, match="damaged"):
        captioner.Clip(tmp_path)


def test_the_commands_judge_a_folder_without_references(command, trained, scenes, clip_folder):
    shutil.copytree(scenes / "val2017", "photos/inner")
    options = ["--images=photos", "--clip", clip_folder, "--json"]
    line = json.loads(command("evaluate", "--model", trained(), *options, "--output=said.json", "--report=a.html").out)
    assert list(line["scores"]) == ["CLIPScore"] and line["images"] == 15
    assert "CLIPScore" in Path("a.html").read_text()
    scored = json.loads(command("score", "said.json", *options).out)
    assert (scored["scores"], scored["signature"]) == (line["scores"], line["signature"])
