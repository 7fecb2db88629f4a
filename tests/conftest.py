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
    "lstm-grounded": {},
    "attention_lstm-grounded": {},
    "transformer-grounded": {},
    "transformer-learned-grid": {"positions": "learned", "grid_layers": 1},
} | {file.stem: {} for file in sorted((ROOT / "conf/decoder").glob("*.yaml"))}  # A new decoder joins by itself.


def pytest_addoption(parser):
    parser.addoption("--plugin", type=Path, help="a file of decoders for tests/decoders/test_contract.py to test")
    parser.addoption("--decoder", default="transformer", help="the file in conf/decoder that has their options")


def pytest_generate_tests(metafunc):
    if "variant" in metafunc.fixturenames:
        variants = list(VARIANTS)
        if plugin := metafunc.config.getoption("plugin"):
            from captioner.decoders.registry import decoders_in

            base = metafunc.config.getoption("decoder")
            outside = {f"{base}-{name}": {"name": name} for name in decoders_in(plugin)}
            VARIANTS.update(outside)
            variants = list(outside)
        metafunc.parametrize("variant", variants)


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
def tiny(pytestconfig):
    """Makes small decoders, random features for them, and searches over a vocabulary of plain words."""
    import torch

    from captioner.decoders.grounding import ConceptShape
    from captioner.decoding.options import Decoding
    from captioner.decoding.rules import Limits, TokenKinds
    from captioner.decoding.search import search
    from captioner.decoding.stepper import Stepper
    from captioner.encoders.features import Features, FeatureShape
    from captioner.model.language import Language
    from captioner.model.model import new_decoder
    from captioner.text.vocabulary import START

    def decoder(variant, words=12, **options):
        concepts = ConceptShape(names=2, name_words=4, size=6) if "grounded" in variant else None
        architecture, plugin = small_architecture(variant) | options, pytestconfig.getoption("plugin")
        made = new_decoder(architecture, words, FeatureShape(2, 3, 10, 8), concepts, plugin).eval()
        if concepts:
            made.concepts.lens.normal_(std=0.1)
            made.concepts.vectors.normal_(std=0.1)
            made.concepts.name_words.copy_(torch.tensor([[words, words, words + 1, words + 1], [4, 4, 4, 4]]))
            made.gate.weight.data.normal_(std=0.1)
        return made

    def run_search(decoder, features, max_length, prefix=(), language=None, **options):
        """The tokens after the prefix, and their scores."""
        options = Decoding(**options)
        language = language or Language(tuple(f" w{index}" for index in range(4, len(decoder.embedding.bias))))
        lengths = (options.min_length - len(prefix), max_length - len(prefix), options.no_repeat_ngram)
        limits = Limits(torch.tensor([START, *prefix]), *torch.tensor(lengths))
        draws = torch.rand(len(features.grid), options.width, 257) if options.sample else None
        stepper = Stepper([decoder], [decoder.remember(features)])
        found = search(stepper, TokenKinds.of(language, stepper.device), limits, options, draws)
        return found._replace(tokens=found.tokens[:, :, 1 + len(prefix) :])

    torch.manual_seed(0)
    return SimpleNamespace(
        decoder=decoder,
        features=lambda images: Features(torch.randn(images, 6, 10), torch.randn(images, 8)),
        search=run_search,
    )


@pytest.fixture
def tower(monkeypatch):
    """A stand-in for CLIP's text tower, for the tests' encoder: each text gets a random vector of its own."""
    import zlib

    import torch

    from captioner.encoders import text_tower

    def embed(_, texts):
        asked.extend(texts)
        seeds = (torch.Generator().manual_seed(zlib.crc32(text.encode())) for text in texts)
        return torch.stack([torch.randn(16, generator=seed) for seed in seeds]) @ span / 4

    asked, span = [], torch.eye(96)[:16]
    monkeypatch.setitem(text_tower.TOWERS, "test_resnet.r160_in1k", "")
    monkeypatch.setattr(text_tower.TextTower, "span", lambda _: span)
    monkeypatch.setattr(text_tower.TextTower, "embed", embed)
    return asked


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
def clip_folder(tmp_path_factory):
    """A tiny CLIP with random weights, as open_clip saves one."""
    import json

    import open_clip
    import torch
    from safetensors.torch import save_file

    vision = {"image_size": 32, "patch_size": 8, "width": 16, "head_width": 8, "layers": 1}
    config = {"embed_dim": 4, "vision_cfg": vision, "text_cfg": {"width": 8, "heads": 2, "layers": 1}}
    folder = tmp_path_factory.mktemp("clip")
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return folder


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
