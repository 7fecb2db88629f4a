"""Runs the benchmarks and prints a Markdown table."""

import argparse
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from pathlib import Path

from benchmarks import agreement, decoders, pictures, scale, scoring, serving, start_up
from benchmarks.timing import Measurement, captioner
from captioner.datasets.loading import read_references
from captioner.datasets.records import Record
from captioner.paths import BUNDLED
from captioner.runtime import Runtime

TIMED = ("decoders", "pictures", "serving", "start-up", "scoring", "first-step", "growth")
ON_REQUEST = ("serving-memory",)
ON_REAL_DATA = ("agreement", "export-agreement")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=TIMED + ON_REQUEST + ON_REAL_DATA)
    add("--device", default="auto", help="for `decoders`, `pictures`, `serving` and `agreement`")
    add("--model", type=Path, default=BUNDLED, help="a model over the default encoder (default: bundled)")
    add("--data", nargs=2, metavar=("DIR", "SPLIT"), help="captioned photos, for the two agreement parts")
    add("--calibrate", type=Path, metavar="DIR", help="real photos to calibrate int8 on; without them it is left out")
    add("--exports", type=Path, metavar="DIR", help="keep the exported files here, and use those that are there")
    add("--score", nargs=2, type=Path, metavar=("RESULTS", "REFERENCES"), help="COCO files to score")
    add("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.only = args.only or (TIMED + ON_REAL_DATA if args.data else TIMED)
    if not args.data and set(args.only) & set(ON_REAL_DATA):
        parser.error("the agreement parts need --data")
    return args


def main() -> None:
    args = parse()
    logging.disable(logging.WARNING)
    runtimes = {each.dtype: each for each in (Runtime.choose(args.device, name) for name in ("auto", "fp32"))}.values()

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["CAPTIONER_CACHE"] = str(scratch / "cache")  # Stand-in features must never reach the real cache.

        @cache
        def exported() -> dict[str, Path]:
            options: dict[str, list[str]] = {"float32": []}
            if args.calibrate:
                options["int8"] = [f"--int8={args.calibrate}"]
            files = {name: (args.exports or scratch) / f"{name}.onnx" for name in options}
            for name, file in files.items():
                if not file.exists():
                    captioner("export", "--model", args.model, "--output", file, *options[name])
            return {f"exported in {name}": file for name, file in files.items()}

        def records() -> list[Record]:
            return read_references(Path(args.data[0]), None, args.data[1])

        parts: dict[str, Callable[[], Iterable[Measurement]]] = {
            "decoders": lambda: chain(*(decoders.run(runtime, args.repeats) for runtime in runtimes)),
            "pictures": lambda: pictures.run(args.model, args.device, args.repeats, scratch),
            "serving": lambda: serving.run(args.model, args.device, args.repeats, scratch),
            "serving-memory": lambda: serving.memory(args.model, args.device, scratch),
            "start-up": lambda: start_up.run(args.model, args.repeats),
            "scoring": lambda: scoring.run(args.score, args.repeats),
            "first-step": lambda: scale.first_step(scratch),
            "growth": lambda: scale.growth(args.model, scratch),
            "agreement": lambda: agreement.by_precision(args.model, args.device, records()),
            "export-agreement": lambda: agreement.exported(args.model, exported(), records()),
        }
        print("| Work | captioner | Baseline | Ratio |\n|---|---|---|---|")
        first = [start_up.first_use(args.model)] if {"pictures", "start-up"} & set(args.only) else []
        for row in chain(first, chain.from_iterable(parts[name]() for name in args.only)):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
