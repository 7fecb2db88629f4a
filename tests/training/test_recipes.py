import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import captioner
from captioner.model.file import load_model
from captioner.training.checkpoint import Checkpoint
from captioner.training.loop import Trainer
from captioner.training.optimization import Optimization
from captioner.training.run_folder import RunFolder, best_epoch

DECODERS = ["lstm", "attention_lstm", "transformer"]
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def sidecars(scenes, tmp_path):
    """Makes a small data set of one's own, in which every picture has this caption."""

    def make(caption):
        root = shutil.copytree(scenes / "val2017", tmp_path / "own")
        for picture in root.glob("*.png"):
            picture.with_suffix(".txt").write_text(caption, encoding="utf-8")
        return root

    return make


@pytest.mark.parametrize("decoder", DECODERS)
def test_training_learns_and_keeps_its_best_epoch(overrides, command, decoder):
    assert command("train", *overrides("run", "trainer.epochs=6", decoder=decoder)).status == 0
    run = RunFolder(Path("run"))
    history = run.read_metrics()
    assert history[-1]["loss"] < history[0]["loss"] - 0.3
    assert json.loads(command("evaluate", "--model", run.path, "--json", "--device=cpu", "--precision=fp32").out)[
        "scores"
    ]["CIDEr-D"] == pytest.approx(best_epoch(history)["CIDEr-D"])
    assert run.curves.exists() and any(run.tensorboard.iterdir()) and "torch" in run.versions.read_text()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
@pytest.mark.parametrize("decoder", DECODERS)
def test_every_recipe_runs_in_bfloat16(command, overrides, scenes, decoder, device):
    common = [f"device={device}", "precision=bf16", "trainer.epochs=1", "trainer.batch_size=60", "trainer.workers=0"]
    first = overrides("first", *common, "objective.scheduled_sampling=0.5", "trainer.accumulate=2", decoder=decoder)
    second = overrides("second", *common, "init_from=first", "objective=self_critical", decoder=decoder)
    assert [command("train", *arguments).status for arguments in (first, second)] == [0, 0]
    assert [row["epoch"] for row in RunFolder(Path("second")).read_metrics()] == [0, 1]
    assert captioner.load("second", device=device, precision="bf16").caption(scenes / "val2017/scene_040.png")


@NEEDS_CUDA
@pytest.mark.parametrize("decoder", DECODERS)
def test_a_step_never_waits_for_the_gpu(command, overrides, monkeypatch, decoder):
    update = Trainer.update

    def strict(trainer, passes):
        torch.cuda.set_sync_debug_mode("error" if trainer.progress.step else "default")
        try:
            update(trainer, passes)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "update", strict)
    assert command("train", *overrides("run", "device=cuda", "precision=auto", decoder=decoder)).status == 0


@pytest.mark.parametrize("decoder", DECODERS)
def test_init_from_keeps_old_words_and_learns_new_ones(trained, command, sidecars, decoder):
    root = sidecars("一只猫。A circle")
    arguments = [f"init_from={trained(decoder)}", "data=custom", f"data.root={root}", "trainer.learning_rate=0.03"]
    arguments += [
        "data.val_fraction=0.1",
        "data.test_fraction=0.1",
        "trainer.epochs=6",
        "trainer.batch_size=1",
        "objective.word_dropout=0",
        "decoder.dropout=0",
        "output_dir=tuned",
    ]
    assert command("train", *arguments).status == 0
    old, new = load_model(trained(decoder)), load_model(Path("tuned"))
    assert new.vocabulary.pieces[: len(old.vocabulary.pieces)] == old.vocabulary.pieces
    assert set(map(bytes, old.trained_on.appearances)) < set(map(bytes, new.trained_on.appearances))
    assert captioner.load("tuned").caption(root / "scene_040.png") == "一只猫。A circle"


@pytest.mark.parametrize("override", ["decoder=lstm", "decoder.size=64", "encoder=resnet18", "grounding=true"])
def test_init_from_refuses_another_architecture(trained, command, override):
    result = command("train", f"init_from={trained()}", override)
    assert result.status == 1 and f"{override.partition('=')[0]} cannot change" in result.err


def test_init_from_refuses_an_experiment_with_another_decoder(trained, command):
    assert "decoder cannot change" in command("train", f"init_from={trained()}", "experiment=tour_gru").err


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_fine_tuned_encoder_travels_in_the_model_file(trained, command, overrides, decoder):
    extra = ["encoder.finetune_stages=1", "encoder.learning_rate=0.01", "trainer.epochs=1", "trainer.batch_size=40"]
    assert command("train", *overrides("run", *extra, decoder=decoder)).status == 0
    plain, tuned = (load_model(run).encoder.network.state_dict() for run in (trained(), Path("run")))
    changed = [name for name in plain if not plain[name].equal(tuned[name])]
    assert changed and all(name.startswith("layer4") and "running" not in name for name in changed)
    scores = json.loads(command("evaluate", "--model", "run", "--json", "--device=cpu", "--precision=fp32").out)[
        "scores"
    ]
    assert scores["ROUGE-L"] == pytest.approx(RunFolder(Path("run")).read_metrics()[0]["ROUGE-L"])


def test_the_saved_weights_are_the_moving_average(command, overrides, monkeypatch):
    step, expected = Optimization.step, []

    def follow(self, number):
        norm = step(self, number)
        weight, decay = self.weights[0].detach().clone(), min(0.3, number / (number + 9))
        expected.append(decay * expected[-1] + (1 - decay) * weight if expected else weight)
        return norm

    monkeypatch.setattr(Optimization, "step", follow)
    command("train", *overrides("run", "trainer.epochs=1", "trainer.average=0.3", decoder="lstm"))
    saved = load_model(Path("run")).decoder.embedding.weight
    assert_close(saved, expected[-1])
    assert not saved.equal(Checkpoint.load(Path("run/checkpoint.pt")).tensors["decoder.embedding.weight"])


def test_the_rate_rises_then_falls(command, overrides, monkeypatch):
    step, rates = Optimization.step, []

    def follow(self, number):
        norm = step(self, number)
        rates.append([optimizer.param_groups[0]["lr"] / 0.01 for optimizer in self.optimizers.values()])
        return norm

    monkeypatch.setattr(Optimization, "step", follow)
    extra = ["trainer.epochs=1", "trainer.batch_size=12", "trainer.warmup=0.3", "trainer.muon=true", "decoder.size=64"]
    command("train", *overrides("run", *extra))
    expected = [1 / 4, 2 / 4, 3 / 4, *(n / 7 for n in range(7, 0, -1))]
    assert rates == [pytest.approx([rate, rate]) for rate in expected]


def test_patience_stops_a_run_that_does_not_improve(command, overrides):
    result = command(
        "train", *overrides("run", "trainer.epochs=9", "trainer.patience=1", "trainer.learning_rate=1e-12")
    )
    assert "Stopping early" in result.err and len(RunFolder(Path("run")).read_metrics()) == 2


def test_a_few_bad_pictures_and_overlong_captions_are_named_but_many_stop_it(command, overrides, sidecars):
    root = sidecars("a shape")
    pictures = sorted(root.glob("*.png"))
    pictures[0].write_bytes(b"not a picture")
    for picture in pictures[1:4]:
        picture.with_suffix(".txt").write_text("word " * 300)
    arguments = ["data=custom", f"data.root={root}", "data.val_fraction=0.1", "trainer.epochs=1"]
    result = command("train", *overrides("few", *arguments))
    assert result.status == 0 and f"Skipping {pictures[0]}" in result.err and "over 256 tokens" in result.err
    for picture in pictures[:5]:
        picture.write_bytes(picture.name.encode())
    result = command("train", *overrides("many", *arguments))
    assert result.status == 1 and "5 of 15 pictures cannot be read" in result.err
