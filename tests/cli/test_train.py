import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from captioner.paths import CONF
from captioner.training.config import Config
from captioner.training.run_folder import RunFolder

CHOICES = [f"{file.parent.name}={file.stem}" for file in sorted(CONF.glob("*/*.yaml"))]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_composes_and_passes_its_checks(command, choice):
    settings = yaml.safe_load(command("train", choice, "data.root=x", "init_from=y", "--cfg", "job", "--resolve").out)
    del settings["resume"]
    assert Config.check(settings).data.root == Path("x").absolute()


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("trainer.epoch=3", "trainer.epoch: there is no such setting"),
        ("+trainer.epoch=3", "trainer.epoch: there is no such setting"),
        ("+data.rot=3", "data.rot: there is no such setting"),
        ("+decoder.depth=3", "decoder.depth: there is no such setting"),
        ("trainer.epochs=ten", "trainer.epochs"),
        ("trainer.epochs=0", "trainer.epochs"),
        ("objective.label_smoothing=2", "objective.label_smoothing"),
        ("decoder=rnn", "attention_lstm"),
        ("decoder.heads=7", "decoder.heads=7"),
        ("decoder.positions=rotary", "decoder.positions"),
        ("data=custom", "data.root"),
        ("objective=self_critical", "init_from"),
        ("device=tpu", "device 'tpu'"),
        ("precision=fp16", "precision"),
        ("seed=1,2", "--multirun"),
        ("epochs", "epochs"),
        ("resume=nowhere", "not a run's folder"),
    ],
)
def test_a_mistake_fails_at_once_in_one_line(command, tmp_path, override, named):
    result = command("train", override)
    assert result.status == 1 and named in result.err and result.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["~/Mes données (1), [a]=b's #2 & $c", "2024_01"])
def test_any_path_works(command, overrides, scenes, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = Path(name).expanduser()
    shutil.copytree(scenes, folder / "data")
    assert command("train", *overrides(name, f"data.root={name}/data", "trainer.epochs=1")).status == 0
    assert command("evaluate", "--model", name).status == 0 and (folder / "results_val.json").exists()


def test_a_sweep_and_its_comparison(command, overrides):
    arguments = overrides("my sweep", "decoder.cell=rnn,gru", "trainer.epochs=1", decoder="lstm")
    assert command("train", arguments[0], "--multirun", *arguments[1:]).status == 0
    table = command("compare", "my sweep").out.splitlines()
    for line, run, cell in zip(table[2:4], "01", ("rnn", "gru"), strict=True):
        row = RunFolder(Path("my sweep", run)).read_metrics()[0]
        assert f"{run}: cell={cell} " in line and f"{row['CIDEr-D']:.1f} [" in line
    assert Path("comparison.png").exists()
    shutil.copytree("my sweep/0", "runs/alone")
    shutil.move("my sweep", "runs")
    assert command("compare", "runs").out.count("cell=") == 3


def test_the_wheel_works_from_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CONF.parent, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    script = (
        "import sys; from captioner.cli import COMMANDS, main; from captioner.paths import CONF\n"
        "print(CONF); main(['train', '--cfg', 'job'])\n"
        "for name in COMMANDS:\n"
        "    try: main([name, '--help'])\n"
        "    except SystemExit as end: assert not end.code\n"
        "assert 'torch' not in sys.modules"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert out.startswith(str(site)) and "name: transformer" in out
    assert list(site.glob("captioner/reports/assets/*.js")) and (site / "captioner/bundled.safetensors").is_file()


def test_forgetting_to_name_the_data_set_draws_no_shapes_into_it(command):
    Path("mine/annotations").mkdir(parents=True)
    assert "mine holds no captions" in command("train", "data.root=mine").err
    assert "use data=custom" in command("train", "data=shapes", "data.root=mine").err
    assert list(Path("mine").rglob("*")) == [Path("mine/annotations")]


def test_help_lists_every_key(command):
    settings = yaml.safe_load(command("train", "decoder=attention_lstm", "--cfg", "job").out)
    shown = command("train", "decoder=attention_lstm", "--help").out
    for key, value in settings.items():
        assert all(f" {name}:" in shown for name in value) if isinstance(value, dict) else f"\n{key}:" in shown
    assert all(choice.partition("=")[2] in shown for choice in CHOICES)
