"""From JPEG files to features and captions, beside the plain float32 encoder alone."""

import random
import shutil
from collections.abc import Callable, Iterator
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

SAMPLES = sorted((Path(__file__).parents[1] / "data/photos").glob("*.jpg"))
PICTURES = 192
FEWER = 48  # For the slow ways.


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
    for _ in range(FEWER // len(batch)):
        plain_network(name, device)(batch).cpu()


def run(model: Path, device: str, repeats: int, scratch: Path) -> Iterator[Measurement]:
    default, exact = api.load(model, device=device), TorchCaptioner.load([model], device, "fp32", None)
    extractor, spec = TorchCaptioner.load([model], device, "auto", None).extractors[0], exact.models[0].encoder.spec
    photos, large = make_photos(scratch / "vga", PICTURES, (640, 480)), make_photos(scratch / "12mp", 8, (4000, 3000))
    for number in range(len(large), PICTURES):
        (scratch / f"12mp/{number}.jpg").hardlink_to(large[number % len(large)])
    by_digest = dict(zip(map(str, digest_files(photos, scratch)), photos, strict=True))
    # In a process of its own, or it would gain from our way of reusing memory.
    elsewhere = ProcessPoolExecutor(1, get_context("spawn"))

    def plain_encoder() -> None:
        elsewhere.submit(encode_plainly, spec.name, spec.preprocessing.size, str(exact.runtime.device)).result()

    def fill_cache() -> None:
        extractor.cache = FeatureCache(scratch, "timed", spec.shape)
        extractor.prepare(by_digest)
        shutil.rmtree(extractor.cache.folder)

    command = partial(captioner, "caption", f"--model={model}", f"--device={device}")
    calls: dict[str, Callable[[], object]] = {
        "plain": plain_encoder,
        "one": partial(command, photos[0]),
        "small": partial(command, scratch / "vga"),
        "large": partial(command, scratch / "12mp"),
        "api": partial(default.caption, photos),
        "exact": partial(exact.caption, photos[:FEWER]),
        "cache": fill_cache,
    }
    default.caption(photos[:32])
    plain_encoder()
    seconds = take_turns(calls, repeats, warm_up=False)
    elsewhere.shutdown()

    plain = FEWER / seconds["plain"]
    small, big = ((PICTURES - 1) / (seconds[folder] - seconds["one"]) for folder in ("small", "large"))
    for work, speed in {
        "`caption` after start-up, a folder of 640x480 JPEGs": small,
        "Python API, the same folder": PICTURES / seconds["api"],
        "Python API, the same in `fp32`": FEWER / seconds["exact"],
        "Filling the feature cache": PICTURES / seconds["cache"],
    }.items():
        yield Measurement(
            work, f"{speed:.1f} pictures/s", f"plain float32 encoder: {plain:.1f}", f"{speed / plain:.1f}x"
        )
    work = "`caption` after start-up, a folder of 12-megapixel JPEGs"
    yield Measurement(work, f"{big:.1f} pictures/s", f"640x480: {small:.1f}", f"{big / small:.2f}")
