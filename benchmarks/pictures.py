"""From JPEG files to features and captions, beside the plain float32 encoder alone; and start-up."""

import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import timm
import torch
from PIL import Image

import captioner as api
from benchmarks.timing import Row, captioner, python, take_turns
from captioner.data.feature_cache import FeatureCache
from captioner.data.images import find_images
from captioner.runtime import Runtime

SAMPLES = sorted((Path(__file__).parents[1] / "data/photos").glob("*.jpg"))
PICTURES = 96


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


def run(model: Path, runtime: Runtime, repeats: int, scratch: Path) -> Iterator[Row]:
    precision = "bf16" if runtime.dtype == torch.bfloat16 else "fp32"
    loaded = api.load(model, device=str(runtime.device), precision=precision)
    extractor, spec = loaded.extractors[0], loaded.models[0].encoder.spec
    folder = Path(tempfile.mkdtemp(dir=scratch))
    photos, large = make_photos(folder / "vga", PICTURES, (640, 480)), make_photos(folder / "12mp", 8, (4000, 3000))
    plain = timm.create_model(spec.name, pretrained=False).eval().to(runtime.device)
    batch = torch.randn(16, 3, spec.preprocessing.size, spec.preprocessing.size, device=runtime.device)

    @torch.inference_mode()
    def plain_encoder() -> None:
        for _ in range(PICTURES // len(batch)):
            plain(batch).cpu()

    def fill_cache() -> None:
        extractor.cache = FeatureCache(folder, "timed", spec.shape)
        extractor.prepare({f"{number:064}": photo for number, photo in enumerate(photos)})
        shutil.rmtree(extractor.cache.folder)

    command = ["caption", "--model", str(model), f"--device={runtime.device}", f"--precision={precision}"]
    calls = {
        "plain": plain_encoder,
        "Filling the feature cache": fill_cache,
        "Captioning 640x480 JPEGs, Python API": lambda: loaded.caption(photos),
        "Captioning 12-megapixel JPEGs, Python API": lambda: loaded.caption(large * (PICTURES // len(large))),
        "folder": lambda: captioner(*command, folder / "vga"),
        "one": lambda: captioner(*command, photos[0]),
    }
    loaded.caption(photos[:8])
    plain(batch[:2])
    seconds = take_turns(calls, repeats, warm_up=False)
    after_start = (seconds.pop("folder") - seconds.pop("one")) * PICTURES / (PICTURES - 1)
    baseline = seconds.pop("plain")
    for work, spent in (seconds | {"Captioning 640x480 JPEGs, command, after start-up": after_start}).items():
        ours, theirs = f"{PICTURES / spent:.1f} pictures/s", f"plain float32 encoder: {PICTURES / baseline:.1f}"
        yield Row(f"{work}, {runtime.precision}", ours, theirs, f"{baseline / spent:.1f}x")


def start_up(model: Path, repeats: int) -> Iterator[Row]:
    def mistake(*arguments: str) -> None:
        with suppress(RuntimeError):
            captioner(*arguments)

    calls = {
        "One photo from a cold process": lambda: captioner("caption", "--model", model, SAMPLES[0]),
        "`caption --help`": lambda: captioner("caption", "--help"),
        "`caption` with a usage error": lambda: mistake("caption", "--beam"),
        "`train --help`": lambda: captioner("train", "--help"),
        "`train` with a mistyped key": lambda: mistake("train", "trainer.epoch=1"),
    }
    imports = {name: lambda name=name: python("-c", f"import {name}") for name in ("timm", "torch")}
    seconds = take_turns(calls | imports, repeats)
    for work in calls:
        library = "timm" if "photo" in work else "torch"
        ratio = f"{seconds[work] / seconds[library]:.2f} of its time"
        yield Row(work, f"{seconds[work]:.2f} s", f"import {library}: {seconds[library]:.2f} s", ratio)
