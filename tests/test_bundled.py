import os
import subprocess
import sys
from pathlib import Path

import pytest

import captioner
from captioner import paths
from captioner.inference import loading
from captioner.model.file import bundle, read_model_file


def test_it_is_small_and_names_no_path():
    header, _ = read_model_file(paths.BUNDLED)
    assert paths.BUNDLED.stat().st_size <= 30e6 and header.data is None and header.encoder.file is None


def test_it_captions_real_photos():
    """The one test that needs the real encoder, which is downloaded once."""
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    photos = [Path(__file__).parents[1] / f"data/photos/{name}.jpg" for name in ("chelsea", "coffee")]
    done = subprocess.run([sys.executable, "-m", "captioner", "caption", *photos], env=online, capture_output=True)
    if b"cannot download" in done.stderr:
        pytest.skip("the model hub is out of reach")
    cat, coffee = (line.split(b"\t")[1].rstrip(b".").split() for line in done.stdout.splitlines())
    assert b"cat" in cat and b"coffee" in coffee


def test_every_interface_finds_it(trained, scenes, command, overrides, encoder_file, tmp_path, monkeypatch):
    bundle(trained(), stand_in := tmp_path / "stand-in")
    monkeypatch.setattr("captioner.encoders.pretrained.download", lambda *_: encoder_file)
    for module in (paths, loading):
        monkeypatch.setattr(module, "BUNDLED", stand_in)
    photo = next((scenes / "val2017").iterdir())
    expected = captioner.load(trained()).caption(photo)
    assert captioner.load().caption(photo) == captioner.load("bundled").caption(photo) == expected
    assert command("caption", photo).out == f"{photo}\t{expected}\n"
    assert "--references" in command("evaluate").err
    assert "CIDEr-D" in command("evaluate", "--references", scenes, "--split", "test", "--report", "page.html").out
    assert command("train", *overrides("run", "init_from=bundled", "trainer.epochs=1")).status == 0


def test_a_run_of_the_same_name_wins(command):
    Path("bundled").mkdir()
    assert paths.locate_model("bundled") == Path("bundled")
