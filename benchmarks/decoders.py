"""A training step and a beam search of each decoder, from cached features, at the size of the usual COCO baselines."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from benchmarks.timing import Measurement, take_turns
from captioner.decoders.registry import build_decoder
from captioner.decoding.decode import decode
from captioner.decoding.options import Decoding
from captioner.encoders.features import Features, FeatureShape
from captioner.model.language import Language
from captioner.model.model import Model, Standardizer
from captioner.paths import CONF
from captioner.pictures.identity import SeenPictures
from captioner.runtime import Runtime
from captioner.text.vocabulary import END, PAD, SPECIAL_TOKENS, START
from captioner.training.batches import Batch, real_positions
from captioner.training.config import Config, CrossEntropyConfig
from captioner.training.objectives import CrossEntropy
from captioner.training.optimization import Optimization

IMAGES, CAPTIONS, WORDS, STEPS, BEAM = 32, 5, 9487, 16, 3
SHAPE = FeatureShape(7, 7, 2048, 2048)
SIZES = {
    "lstm": ["size=512"],
    "attention_lstm": ["size=512", "embedding_size=512", "attention_size=512"],
    "transformer": ["size=512", "feed_forward=2048", "layers=3"],
}


def workload() -> tuple[Features, torch.Tensor]:
    """Random features, and captions with COCO's lengths: (images, captions, time) words, then END, then PAD."""
    torch.manual_seed(0)
    features = Features(
        torch.randn(IMAGES, SHAPE.cells, SHAPE.channels).half(), torch.randn(IMAGES, SHAPE.pooled).half()
    )
    lengths = (8 + torch.empty(IMAGES, CAPTIONS, 1).exponential_(1 / 3)).long().clamp(max=STEPS)
    time = torch.arange(STEPS + 1)
    words = torch.randint(len(SPECIAL_TOKENS), WORDS, (IMAGES, CAPTIONS, STEPS + 1))
    return features, words.masked_fill(time == lengths, END).masked_fill(time > lengths, PAD)


def ours(name: str, runtime: Runtime) -> tuple[Callable[[], object], Callable[[], object]]:
    """A whole update (forward, backward, clipping, AdamW, averaging), and a search that takes all its steps."""
    with initialize_config_dir(str(CONF), version_base="1.3"):
        overrides = [f"decoder={name}", "output_dir=unused", *(f"decoder.{size}" for size in SIZES[name])]
        settings: Any = OmegaConf.to_container(compose("config", overrides))
    del settings["resume"]
    config = Config.check(settings)
    config.scale_to(500_000)
    language = Language(tuple(f" word{number}" for number in range(WORDS - len(SPECIAL_TOKENS))), max_length=STEPS)
    no_encoder: Any = torch.nn.Identity()
    decoder = build_decoder(config.decoder, WORDS, SHAPE)
    model = Model(no_encoder, Standardizer(SHAPE), decoder, config.decoder, language, None, SeenPictures())
    model.move_decoder(runtime.device)
    assert isinstance(config.objective, CrossEntropyConfig)
    objective, optimization = CrossEntropy(model, config.objective), Optimization(model, config, 10**6)

    features, targets = workload()
    inputs = torch.nn.functional.pad(targets[..., :-1], (1, 0), value=START)
    real = real_positions(targets)
    batch = Batch(features, inputs, targets, real, [], 1 / len(real))

    def update() -> float:
        with runtime.autocast():
            loss = objective.train()(batch.to(runtime.device), 0.0)
        (loss.summed * batch.weight).backward()
        return optimization.step(10).item()  # Reading it waits for a GPU.

    def search() -> object:
        decoder.eval()
        with runtime.autocast():
            return decode([model], [features], Decoding(beam=BEAM, min_length=STEPS - 1, max_length=STEPS - 1))

    return update, search


def generate_baseline(runtime: Runtime) -> Callable[[], object]:
    """transformers' cached beam search over a decoder of our Transformer's size, in the same precision."""
    from transformers import BartConfig, BartForConditionalGeneration
    from transformers.modeling_outputs import BaseModelOutput

    sizes = {"decoder_layers": 3, "decoder_ffn_dim": 2048, "decoder_attention_heads": 8, "encoder_layers": 0}
    config = BartConfig(vocab_size=WORDS, d_model=512, activation_function="relu", **sizes)
    model = BartForConditionalGeneration(config).eval().to(runtime.device, runtime.dtype)
    project = torch.nn.Linear(SHAPE.channels, 512).to(runtime.device, runtime.dtype)
    grid = workload()[0].grid

    @torch.no_grad()
    def search() -> object:
        memory = BaseModelOutput(last_hidden_state=project(grid.to(runtime.device, runtime.dtype)))
        return model.generate(
            encoder_outputs=memory, num_beams=BEAM, min_new_tokens=STEPS, max_new_tokens=STEPS
        ).tolist()

    return search


def run(runtime: Runtime, repeats: int) -> Iterator[Measurement]:
    for name in SIZES:
        update, search = ours(name, runtime)
        baseline = {"generate": generate_baseline(runtime)} if name == "transformer" else {}
        seconds = take_turns({"update": update, "search": search, **baseline}, repeats)
        yield Measurement(
            f"Training step, {name}, {runtime.precision}", f"{IMAGES * CAPTIONS / seconds['update']:.0f} captions/s"
        )
        row = Measurement(f"Beam {BEAM}, {name}, {runtime.precision}", f"{IMAGES / seconds['search']:.1f} pictures/s")
        if baseline:
            speed, ratio = IMAGES / seconds["generate"], seconds["generate"] / seconds["search"]
            row = row._replace(baseline=f"transformers' generate: {speed:.1f}", ratio=f"{ratio:.1f}x")
        yield row
