"""How time and memory grow with the data, up to the size of COCO."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.scoring import generate
from benchmarks.timing import Measurement, captioner
from captioner.encoders.extraction import Extractor
from captioner.model.file import load_model
from captioner.paths import BUNDLED, cache_root
from captioner.pictures.digests import digest_files
from captioner.runtime import Runtime

COCO_IMAGES = 118_000


def make_coco(root: Path, train: int, val: int) -> list[Path]:
    """COCO's layout, with five generated captions an image. The pictures are tiny, but all differ."""
    (root / "annotations").mkdir(parents=True)
    pictures = []
    for split, count, first in (("train", train, 0), ("val", val, train)):
        (root / f"{split}2017").mkdir()
        document = json.loads(generate(root, count)[1].read_bytes())
        for image in document["images"]:
            image["file_name"] = f"{first + image['id']}.bmp"
            pictures.append(root / f"{split}2017" / image["file_name"])
            Image.new("RGB", (2, 2), first + image["id"]).save(pictures[-1])
        (root / f"annotations/captions_{split}2017.json").write_text(json.dumps(document))
    return pictures


def warm_cache(pictures: list[Path]) -> None:
    """Stand-in features of the real size, all zeros."""
    cache = Extractor(load_model(BUNDLED).encoder, Runtime.choose()).cache
    assert cache
    for digest in digest_files(pictures, cache_root()):
        cache.write(str(digest), np.zeros(cache.values, np.float16))


def first_step(scratch: Path) -> Iterator[Measurement]:
    warm_cache(make_coco(scratch / "coco", COCO_IMAGES, 5000))
    run = scratch / "coco-run"
    start, first = time.perf_counter(), math.inf

    def has_trained_a_while() -> bool:
        nonlocal first
        elapsed = time.perf_counter() - start
        if (run / "checkpoint.pt").exists():  # It is written just before the first step.
            first = min(first, elapsed)
        return elapsed > first + 15

    process = captioner(
        "train", "data=coco", f"data.root={scratch}/coco", f"output_dir={run}", stop_when=has_trained_a_while
    )
    yield Measurement(
        f"First step on a warm cache of {COCO_IMAGES:,} images",
        f"{first:.1f} s; {process.peak_mb / 1000:.1f} GB 15 s later",
    )


def growth(model: Path, scratch: Path) -> Iterator[Measurement]:
    def commands(scale: int) -> dict[str, float]:
        root = scratch / f"growth-{scale}"
        pictures = make_coco(root, 100 * scale, 100 * scale)
        warm_cache(pictures)
        predictions, references = generate(root, 4000 * scale)
        train = [
            "data=coco",
            f"data.root={root}",
            "trainer.epochs=1",
            "trainer.val_images=20",
            f"output_dir={root}/run",
        ]
        val = ["--references", str(root / "annotations/captions_val2017.json"), "--images", str(root / "val2017")]
        return {
            "`train`, 100": captioner("train", *train).seconds,
            "`caption`, 32": captioner("caption", "--model", model, *pictures[: 32 * scale]).seconds,
            "`evaluate`, 100": captioner("evaluate", "--model", model, *val, "--output", root / "out.json").seconds,
            "`score`, 4,000": captioner("score", predictions, "--references", references).seconds,
        }

    small, large = commands(1), commands(10)
    for work, seconds in small.items():
        ratio = f"{large[work] / seconds:.1f} times the time"
        yield Measurement(
            f"{work} images and ten times as many", f"{seconds:.1f} s and {large[work]:.1f} s", ratio=ratio
        )
