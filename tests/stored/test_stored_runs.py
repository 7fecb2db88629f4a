"""Runs that a release wrote must open in every later one. Never write these folders again: add one for a new format."""

import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import captioner
from captioner.training.run_folder import RunFolder

COLOURS = ["red", "green", "blue", "yellow", "black", "white"]


def make_inputs(folder):
    """The encoder and the pictures that the runs were trained on, the same to the byte on any computer."""
    weights = timm.create_model("test_resnet.r160_in1k").state_dict()
    for name, weight in weights.items():
        pattern = (torch.arange(weight.numel()) * 7919 % 101 - 50).view(weight.shape) / 1024
        weight.copy_(pattern + (weight.ndim == 1 and name.endswith(("weight", "running_var"))))
    save_file(weights, folder / "encoder.safetensors")
    for split, side in (("train", 8), ("val", 12)):
        (folder / "data" / split).mkdir(parents=True)
        for colour in COLOURS:
            Image.new("RGB", (side, side), colour).save(folder / "data" / split / f"{colour}.bmp")
            (folder / "data" / split / f"{colour}.txt").write_text(f"a {colour} square")


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format_*")), ids=lambda path: path.name)
def test_a_stored_run_captions_as_it_did_and_resumes(stored, command, tmp_path):
    make_inputs(tmp_path)
    run = shutil.copytree(stored, tmp_path / "run")
    model = captioner.load(run, precision="fp32", encoder_file="encoder.safetensors")
    for name, (text, score) in json.loads((run / "expected.json").read_text()).items():
        ((_, (best,)),) = model.stream(f"data/val/{name}.bmp")
        assert (best.text, best.score) == (text, pytest.approx(score, rel=0.02))

    before = RunFolder(run).read_metrics()
    moved = ["data.root=data", "encoder.file=encoder.safetensors"]
    assert command("train", "resume=run", *moved, f"trainer.epochs={len(before) + 1}").status == 0
    assert RunFolder(run).read_metrics()[:-1] == before
