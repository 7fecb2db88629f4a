import os
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch

import captioner
from captioner import paths
from captioner.encoders.encoder import Encoder
from captioner.encoders.graph import graph_precision
from captioner.inference import loading
from captioner.inference.on_torch import TorchCaptioner
from captioner.model.file import bundle, read_model_file
from captioner.runtime import Runtime

pytestmark = pytest.mark.xdist_group("bundled")


def test_it_is_small_and_names_no_path():
    header, _ = read_model_file(paths.BUNDLED)
    assert paths.BUNDLED.stat().st_size <= 30e6 and header.data is None and header.encoder.file is None


def test_the_int8_calibration_is_of_its_encoder():
    header, _ = read_model_file(paths.BUNDLED)
    with torch.device("meta"):
        network = timm.create_model(header.encoder.name)
    assert "int8" in graph_precision(Encoder(network, header.encoder))


def test_it_captions_real_photos():
    """The one test that needs the real encoder, which is downloaded once."""
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    photos = [Path(__file__).parents[1] / f"data/photos/{name}.jpg" for name in ("chelsea", "coffee")]
    done = subprocess.run([sys.executable, "-m", "captioner", "caption", *photos], env=online, capture_output=True)
    if b"cannot download" in done.stderr:
        pytest.skip("the model hub is out of reach")
    cat, coffee = (line.split(b"\t")[1].rstrip(b".").split() for line in done.stdout.splitlines())
    assert b"cat" in cat and b"coffee" in coffee


@pytest.fixture
def stand_in(trained, encoder_file, tmp_path_factory, monkeypatch):
    """A tiny model in the bundled one's place. The tests that use it share its graph."""
    bundle(trained(), file := tmp_path_factory.mktemp("bundled") / "stand-in")
    monkeypatch.setattr("captioner.encoders.pretrained.download", lambda *_: encoder_file)
    monkeypatch.setattr(loading, "_may_have_gpu", lambda: False)
    for module in (paths, loading):
        monkeypatch.setattr(module, "BUNDLED", file)
    return file


def test_every_interface_finds_it(stand_in, trained, scenes, command, overrides):
    photo = next((scenes / "val2017").iterdir())
    expected = captioner.load(trained()).caption(photo)
    assert captioner.load().caption(photo) == captioner.load("bundled").caption(photo) == expected
    assert command("caption", photo).out == f"{photo}\t{expected}\n"
    assert "--references" in command("evaluate").err
    assert "CIDEr-D" in command("evaluate", "--references", scenes, "--split", "test", "--report", "page.html").out
    assert command("train", *overrides("run", "init_from=bundled", "trainer.epochs=1")).status == 0


def test_its_second_use_imports_no_torch_and_says_nothing(stand_in, scenes):
    photo = scenes / "val2017/scene_040.png"
    script = """
import sys, pathlib, captioner.paths
captioner.paths.BUNDLED = pathlib.Path(sys.argv[1])
from captioner.cli import main
sys.exit(main(["caption", "--device=cpu", sys.argv[2]]) or not {"torch", "timm", "onnx"}.isdisjoint(sys.modules))
"""
    expected = captioner.load().caption(photo)
    done = subprocess.run([sys.executable, "-c", script, stand_in, photo], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{photo}\t{expected}\n", "")


def test_a_caption_depends_on_no_neighbour_or_explanation_and_sampling_works(stand_in, trained, scenes):
    model, photos = captioner.load(), sorted((scenes / "val2017").iterdir())
    explained = [best.text for _, (best,) in model.stream(photos, explain=True)]
    assert model.caption(photos) == [model.caption(photo) for photo in photos] == explained
    drawn = captioner.Decoding(sample=True)
    assert model.caption(photos, drawn) == captioner.load(trained(), device="cpu").caption(photos, drawn) != explained


def test_it_captions_without_a_cache(stand_in, trained, scenes, command, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("CAPTIONER_CACHE", "file/cache")
    result = command("caption", photo := scenes / "val2017/scene_040.png")
    assert result.out == command("caption", photo, "--model", trained()).out != ""
    assert "CAPTIONER_CACHE" in result.err and result.err.count("\n") == 1


def test_a_working_gpu_and_the_exact_precision_are_left_to_torch(stand_in, monkeypatch):
    monkeypatch.setattr(TorchCaptioner, "load", lambda _, device, precision, *__: (device, precision))
    assert captioner.load(precision="fp32") == ("auto", "fp32")
    monkeypatch.setattr(loading, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(Runtime, "choose", lambda: Runtime(torch.device("cuda")))
    assert captioner.load() == ("cuda", "auto")


def test_a_run_of_the_same_name_wins(command):
    Path("bundled").mkdir()
    assert paths.locate_model("bundled") == Path("bundled")
