"""Whole commands from a cold process, beside the imports that they cannot beat or should avoid."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.pictures import SAMPLES
from benchmarks.timing import Measurement, captioner, python, take_turns


def first_use(model: Path) -> Measurement:
    """With an empty cache, this builds the graphs that every later command finds."""
    return Measurement("One photo, first use", f"{captioner('caption', '--model', model, SAMPLES[0]).seconds:.0f} s")


def run(model: Path, repeats: int) -> Iterator[Measurement]:
    def mistake(*arguments: str) -> None:
        with suppress(RuntimeError):
            captioner(*arguments)

    one_photo = partial(captioner, "caption", "--model", model, SAMPLES[0])
    photos: dict[str, Callable[[], object]] = {
        "One photo": one_photo,
        "One photo, `--precision fp32`": partial(one_photo, "--precision=fp32"),
    }
    usage: dict[str, Callable[[], object]] = {
        "`caption --help`": partial(captioner, "caption", "--help"),
        "`caption` with a usage error": partial(mistake, "caption", "--beam"),
        "`train --help`": partial(captioner, "train", "--help"),
        "`train` with a mistyped key": partial(mistake, "train", "trainer.epoch=1"),
    }
    imports = {name: partial(python, "-c", f"import {name}") for name in ("timm", "torch")}
    seconds = take_turns({**photos, **usage, **imports}, repeats, warm_up=False)
    for works, library in ((photos, "timm"), (usage, "torch")):
        for work in works:
            ratio = f"{seconds[work] / seconds[library]:.2f} of its time"
            yield Measurement(work, f"{seconds[work]:.2f} s", f"import {library}: {seconds[library]:.2f} s", ratio)
