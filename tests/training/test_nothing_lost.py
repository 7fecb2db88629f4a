import errno
import filecmp
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from captioner.training.checkpoint import Checkpoint
from captioner.training.loop import Trainer
from captioner.training.run_folder import RunFolder

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def assert_same_run(first, second):
    first, second = RunFolder(Path(first)), RunFolder(Path(second))
    assert filecmp.cmp(first.model, second.model, shallow=False)
    assert_close(Checkpoint.load(first.checkpoint).tensors, Checkpoint.load(second.checkpoint).tensors, rtol=0, atol=0)
    assert [row["CIDEr-D"] for row in first.read_metrics()] == [row["CIDEr-D"] for row in second.read_metrics()]


@pytest.fixture
def before_step(monkeypatch):
    """Does something to the trainer, once, just before a given step."""

    def arrange(step, action):
        update, actions = Trainer.update, {step: action}

        def patched(trainer, passes):
            actions.pop(trainer.progress.step, lambda _: None)(trainer)
            update(trainer, passes)

        monkeypatch.setattr(Trainer, "update", patched)

    return arrange


@pytest.mark.parametrize(
    ("decoder", "recipe", "number"),
    [
        ("transformer", ["encoder.finetune_stages=1"], signal.SIGINT),
        ("attention_lstm", ["decoder.attention=hard", "objective.scheduled_sampling=0.5"], signal.SIGTERM),
        ("lstm", ["objective=self_critical", "init_from={}"], signal.SIGINT),
    ],
)
def test_a_signal_saves_and_resuming_is_exact(command, overrides, trained, before_step, decoder, recipe, number):
    recipe = [override.format(trained(decoder)) for override in recipe] + ["trainer.batch_size=30"]
    command("train", *overrides("whole", *recipe, decoder=decoder))
    before_step(5, lambda _: signal.raise_signal(number))
    result = command("train", *overrides("broken", *recipe, decoder=decoder))
    assert result.status == 130 and "Saved at step 6" in result.err
    assert command("train", "resume=broken").status == 0
    assert_same_run("whole", "broken")


@POSIX
def test_a_kill_in_the_middle_of_a_write_loses_nothing(command, overrides, trained, tmp_path):
    """It is resumed with a spawned loader process, which must not change it either."""
    arguments = overrides(tmp_path / "run", "trainer.epochs=3", "trainer.checkpoint_minutes=0")
    script = """
import itertools, os, signal, sys
from captioner.cli import main
writes, fsync = itertools.count(), os.fsync
def die_in_time(file):
    if next(writes) == 18:
        os.ftruncate(file, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
    fsync(file)
os.fsync = die_in_time
main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, "train", *arguments]).returncode == -signal.SIGKILL
    assert (
        list(tmp_path.glob("run/.*.partial")) and 0 < Checkpoint.load(tmp_path / "run/checkpoint.pt").progress.step < 21
    )
    assert command("train", "resume=run", "trainer.workers=1", "trainer.checkpoint_minutes=9").status == 0
    assert_same_run(trained(), "run")
    assert not list(tmp_path.glob("run/.*.partial"))


def test_a_full_disk_leaves_the_last_good_checkpoint(command, overrides, trained, before_step, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fsync = os.fsync
    before_step(9, lambda _: monkeypatch.setattr(os, "fsync", full))
    result = command("train", *overrides("run", "trainer.epochs=3", "trainer.checkpoint_minutes=0"))
    assert result.status == 1 and "checkpoint.pt: No space left on device" in result.err
    assert Checkpoint.load(Path("run/checkpoint.pt")).progress.step == 9
    monkeypatch.setattr(os, "fsync", fsync)
    assert command("train", "resume=run").status == 0
    assert_same_run(trained(), "run")


def test_a_loss_that_is_not_finite_is_never_saved(command, overrides, before_step):
    before_step(9, lambda trainer: trainer.model.decoder.embedding.weight.data.fill_(torch.nan))
    result = command("train", *overrides("run", "trainer.checkpoint_minutes=0"))
    assert result.status == 1 and "not finite" in result.err
    checkpoint = Checkpoint.load(Path("run/checkpoint.pt"))
    assert checkpoint.progress.step == 9 and all(tensor.isfinite().all() for tensor in checkpoint.tensors.values())


def test_finished_and_running_folders_are_never_overwritten(command, overrides, trained, tmp_path):
    before = hash((trained() / "model.safetensors").read_bytes())
    assert "already holds a run" in command("train", *overrides(trained())).err
    assert hash((trained() / "model.safetensors").read_bytes()) == before
    with RunFolder(tmp_path / "busy").claim(resuming=False):
        assert "another run is using" in command("train", *overrides("busy")).err


def test_a_run_that_failed_at_once_can_be_tried_again(command, overrides):
    assert command("train", *overrides("run", "data.root=nowhere")).status == 1
    assert command("train", *overrides("run", "trainer.epochs=1")).status == 0


def test_overrides_on_resuming_are_applied_or_refused_by_name(command, overrides, before_step):
    command("train", *overrides("run", "trainer.epochs=1"))
    for override in ("decoder.size=8", "seed=1", "data=shapes", "output_dir=other", "trainer.batch_size=4"):
        assert f"{override.partition('=')[0]} cannot change" in command("train", "resume=run", override).err
    rates = []
    before_step(8, lambda trainer: rates.append(trainer.optimization.optimizers["adamw"].param_groups[0]["lr"]))
    assert command("train", "resume=run", "trainer.epochs=2", "trainer.learning_rate=1e-6").status == 0
    assert 0 < rates[0] <= 1e-6 and len(RunFolder(Path("run")).read_metrics()) == 2
    assert RunFolder(Path("run")).read_settings()["trainer"]["learning_rate"] == 1e-6


def test_resuming_on_changed_data_is_refused(command, overrides, scenes):
    shutil.copytree(scenes, "scenes")
    command("train", *overrides("run", "trainer.epochs=1", "data.root=scenes"))
    Path("scenes/train2017/scene_000.png").unlink()
    assert "have changed since" in command("train", "resume=run", "trainer.epochs=2").err


def test_a_resumed_run_keeps_its_split_whatever_a_new_draw_would_give(command, overrides, scenes, monkeypatch):
    for picture in shutil.copytree(scenes / "val2017", Path("own")).glob("*.png"):
        picture.with_suffix(".txt").write_text(f"a shape {picture.stem}")
    command("train", *overrides("run", "trainer.epochs=1", "data=custom", "data.root=own", "data.val_fraction=0.3"))
    monkeypatch.setattr("captioner.datasets.loading.hold_out", None)
    assert command("train", "resume=run", "trainer.epochs=2").status == command("evaluate", "--model=run").status == 0


@POSIX
def test_an_error_ends_a_run_that_has_loader_processes(overrides, tmp_path):
    script = "import sys; from captioner.cli import main; from captioner.training.loop import Trainer\n"
    script += "Trainer.update = lambda *_: 1 / 0; main(sys.argv[1:])"
    arguments = overrides(tmp_path / "run", "trainer.workers=1")
    done = subprocess.run([sys.executable, "-c", script, "train", *arguments], capture_output=True, timeout=200)
    assert b"ZeroDivisionError" in done.stderr


def test_another_seed_gives_another_model(command, overrides, trained):
    command("train", *overrides("run", "trainer.epochs=3", "seed=1"))
    assert Path("run/model.safetensors").read_bytes() != (trained() / "model.safetensors").read_bytes()
