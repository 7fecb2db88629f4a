"""Runs that a release wrote must open in every later one. Never write these folders again: add one for a new format."""

import json
import lzma
import shutil
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import captioner
from captioner.model.file import read_model_file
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


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format_*/")), ids=lambda path: path.name)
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


@pytest.mark.parametrize("packed", sorted(Path(__file__).parent.glob("*/*.onnx.xz")), ids=lambda path: path.parent.name)
def test_a_stored_exported_file_captions_as_its_source_did(packed, tmp_path):
    make_inputs(tmp_path)
    (tmp_path / "model.onnx").write_bytes(lzma.decompress(packed.read_bytes()))
    model = captioner.load(tmp_path / "model.onnx")
    for name, (text, score) in json.loads(packed.with_name("expected.json").read_text()).items():
        ((_, (best,)),) = model.stream(tmp_path / f"data/val/{name}.bmp")
        assert (best.text, best.score) == (text, pytest.approx(score, rel=0.02)) and 0 < best.confidence <= 1


def test_a_model_of_format_1_keeps_its_words_and_learns_capitals_and_punctuation(command, tmp_path):
    make_inputs(tmp_path)
    old, moved = Path(__file__).with_name("format_1_transformer"), "encoder.file=encoder.safetensors"
    prefixed = command("caption", "--model", old, "--encoder-file=encoder.safetensors", "--prefix=Oh, A", "data/val")
    assert {line.split("\t")[1][:4] for line in prefixed.out.splitlines()} == {"oh a"}
    for sidecar in Path("data").glob("*/*.txt"):
        sidecar.write_text("Look, a Square!")
    arguments = [f"init_from={old}", moved, "data.root=data/train", "trainer.learning_rate=0.03", "output_dir=new"]
    assert command("train", *arguments).status == 0
    assert captioner.load("new").caption("data/val/red.bmp") == "Look, a Square!"
    before, after = (read_model_file(run).header.language.pieces for run in (old, Path("new")))
    assert after[: len(before)] == tuple(f" {word}" for word in before)
