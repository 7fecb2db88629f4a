"""From JPEG files to features and captions, beside the plain float32 encoder alone."""

import random
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import timm
import torch
from PIL import Image

import captioner as api
from benchmarks.timing import Measurement, captioner, take_turns
from captioner.encoders.feature_cache import FeatureCache
from captioner.inference.on_torch import TorchCaptioner
from captioner.pictures.digests import digest_files
from captioner.pictures.finding import find_images
from captioner.runtime import Runtime

SAMPLES = sorted((Path(__file__).parents[1] / "data/photos").glob("*.jpg"))
PICTURES = 192


def make_photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    """Random parts of the sample photos, with grain so that they cost as much to decode as a camera's."""
    folder.mkdir()
    rng, grain = random.Random(0), Image.effect_noise(size, 40).convert("RGB")
    for number in range(count):
        with Image.open(rng.choice(SAMPLES)) as photo:
            x, y = photo.width * rng.random() / 3, photo.height * rng.random() / 3
            part = photo.convert("RGB").resize(size, box=(x, y, x + photo.width * 2 / 3, y + photo.height * 2 / 3))
        Image.blend(part, grain, 0.1).save(folder / f"{number}.jpg", quality=92)
    return list(find_images([folder]))


@cache
def plain_network(name: str, device: str) -> torch.nn.Module:
    return timm.create_model(name, pretrained=False).eval().to(device)


@torch.inference_mode()
def encode_plainly(name: str, size: int, device: str) -> None:
    batch = torch.ones(16, 3, size, size, device=device)
    for _ in range(PICTURES // len(batch)):
        plain_network(name, device)(batch).cpu()


def run(
    model: Path, exported: Mapping[str, Path], runtime: Runtime, repeats: int, scratch: Path
) -> Iterator[Measurement]:
    device, precision = str(runtime.device), "bf16" if runtime.dtype == torch.bfloat16 else "fp32"
    loaded = TorchCaptioner.load([model], device, precision, None)
    extractor, spec = loaded.extractors[0], loaded.models[0].encoder.spec
    folder = Path(tempfile.mkdtemp(dir=scratch))
    photos, large = make_photos(folder / "vga", PICTURES, (640, 480)), make_photos(folder / "12mp", 8, (4000, 3000))
    by_digest = dict(zip(map(str, digest_files(photos, folder)), photos, strict=True))
    # In a process of its own, or it would gain from our way of reusing memory.
    elsewhere = ProcessPoolExecutor(1, get_context("spawn"))

    def plain_encoder() -> None:
        elsewhere.submit(encode_plainly, spec.name, spec.preprocessing.size, device).result()

    def fill_cache() -> None:
        extractor.cache = FeatureCache(folder, "timed", spec.shape)
        extractor.prepare(by_digest)
        shutil.rmtree(extractor.cache.folder)

    calls: dict[str, Callable[[], object]] = {
        "plain": plain_encoder,
        f"Filling the feature cache, {runtime.precision}": fill_cache,
        f"Python API, {runtime.precision}": partial(loaded.caption, photos),
        f"Python API, 12 megapixels, {runtime.precision}": partial(loaded.caption, large * (PICTURES // len(large))),
    }
    commands = {runtime.precision: [f"--model={model}", f"--device={device}", f"--precision={precision}"]}
    for name, file in exported.items():
        calls[f"Python API, {name}"] = partial(api.load(file).caption, photos)
        commands[name] = [f"--model={file}"]
    for name, options in commands.items():
        calls[f"folder {name}"] = partial(captioner, "caption", *options, folder / "vga")
        calls[f"one {name}"] = partial(captioner, "caption", *options, photos[0])

    loaded.caption(photos[:8])
    plain_encoder()
    seconds = take_turns(calls, repeats, warm_up=False)
    elsewhere.shutdown()
    for name in commands:
        all_but_one = seconds.pop(f"folder {name}") - seconds.pop(f"one {name}")
        seconds[f"`caption` after start-up, {name}"] = all_but_one * PICTURES / (PICTURES - 1)
    baseline = seconds.pop("plain")
    for work, spent in seconds.items():
        ours, theirs = f"{PICTURES / spent:.1f} pictures/s", f"plain float32 encoder: {PICTURES / baseline:.1f}"
        yield Measurement(work, ours, theirs, f"{baseline / spent:.1f}x")
