"""Tiny real parts for the tests: a small timm CNN with random weights, a few scenes, and runs trained on them."""

import logging
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

# Set before torch is imported, so that this process and those it starts round alike.
os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")

ROOT = Path(__file__).parents[1]
SMALL = {"size": 32, "embedding_size": 24, "attention_size": 16, "feed_forward": 48, "heads": 2}
VARIANTS = {
    "lstm": {},
    "lstm-gru-2": {"cell": "gru", "layers": 2},
    "lstm-peephole": {"cell": "peephole"},
    "lstm-relu": {"cell": "rnn", "nonlinearity": "relu"},
    "attention_lstm-coupled-2": {"cell": "coupled", "layers": 2},
    "attention_lstm-hard": {"attention": "hard", "cell": "rnn"},
    "transformer-learned-grid": {"positions": "learned", "grid_layers": 1},
} | {file.stem: {} for file in sorted((ROOT / "conf/decoder").glob("*.yaml"))}  # A new decoder joins by itself.


def small_architecture(variant):
    architecture = yaml.safe_load((ROOT / f"conf/decoder/{variant.partition('-')[0]}.yaml").read_text())
    if "dropout" in architecture:
        architecture["dropout"] = 0.25
    return architecture | {key: SMALL[key] for key in SMALL.keys() & architecture.keys()} | VARIANTS[variant]


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test touches the user's cache."""
    os.environ["CAPTIONER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def tiny():
    """Makes small decoders, and random features for them."""
    import torch

    from captioner.decoders import build_decoder
    from captioner.encoders.features import Features, FeatureShape

    torch.manual_seed(0)
    return SimpleNamespace(
        decoder=lambda variant, words=12, **options: build_decoder(
            small_architecture(variant) | options, words, FeatureShape(2, 3, 10, 8)
        ).eval(),
        features=lambda images: Features(torch.randn(images, 6, 10), torch.randn(images, 8)),
    )


@pytest.fixture(params=VARIANTS)
def variant(request):
    return request.param


@pytest.fixture(scope="session")
def encoder_file(tmp_path_factory):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    network = timm.create_model("test_resnet.r160_in1k", zero_init_last=False)
    for _ in range(10):
        network(torch.randn(16, 3, 64, 64))  # Gives BatchNorm statistics that are worth folding.
    file = tmp_path_factory.mktemp("encoder") / "weights.safetensors"
    save_file(network.state_dict(), file)
    return file


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    from captioner.datasets import shapes

    root = tmp_path_factory.mktemp("scenes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapes, "SPLITS", {"train2017": 40, "val2017": 9, "test": 6})
        shapes.generate_shapes(root)
    return root


@pytest.fixture(scope="session")
def overrides(scenes, encoder_file):
    """The arguments of a short run. Later overrides replace earlier ones."""

    def make(output, *extra, decoder="transformer"):
        settings = {"data": "coco", "data.root": scenes, "decoder": decoder, "device": "cpu", "precision": "fp32"}
        settings |= {f"decoder.{key}": value for key, value in small_architecture(decoder).items() if key in SMALL}
        settings |= {"encoder.name": "test_resnet.r160_in1k", "encoder.file": encoder_file, "encoder.size": 64}
        settings |= {"trainer.epochs": 2, "trainer.learning_rate": 0.01, "output_dir": output}
        settings |= dict(override.split("=", 1) for override in extra)
        return [f"{key}={value}" for key, value in settings.items()]

    return make


@pytest.fixture(scope="session")
def trained(overrides, tmp_path_factory):
    """The folder of a finished run of a decoder, trained on first use. Tests must not train in it."""
    from captioner.cli import main

    root = tmp_path_factory.mktemp("runs")

    def run(decoder="transformer"):
        if not (root / decoder).exists():
            assert main(["train", *overrides(root / decoder, "trainer.epochs=3", decoder=decoder)]) == 0
        return root / decoder

    return run


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from an empty folder."""
    from captioner.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*argv):
        capsys.readouterr()
        status = main([str(argument) for argument in argv])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(autouse=True)
def fresh_logging():
    """A command points the package's log at the standard error of its own test."""
    yield
    log = logging.getLogger("captioner")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)
