"""Runs the benchmarks and prints a Markdown table."""

import argparse
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from pathlib import Path

from benchmarks import decoders, pictures, scale, scoring
from benchmarks.timing import Row, captioner
from captioner.runtime import Runtime

PARTS = ("decoders", "pictures", "start-up", "scoring", "first-step", "growth")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", default="auto", help="for `decoders` and `pictures`")
    parser.add_argument("--model", type=Path, help="a model over the default encoder (default: train one on shapes)")
    parser.add_argument("--score", nargs=2, type=Path, metavar=("RESULTS", "REFERENCES"), help="COCO files to score")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    logging.disable(logging.INFO)
    runtimes = list(dict.fromkeys([Runtime.choose(args.device), Runtime.choose(args.device, "fp32")]))

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["CAPTIONER_CACHE"] = str(scratch / "cache")  # Stand-in features must never reach the real cache.

        @cache
        def model() -> Path:
            if not args.model:
                captioner("train", f"data.root={scratch / 'shapes'}", f"output_dir={scratch / 'run'}")
            return args.model or scratch / "run"

        parts: dict[str, Callable[[], Iterable[Row]]] = {
            "decoders": lambda: chain(*(decoders.run(runtime, args.repeats) for runtime in runtimes)),
            "pictures": lambda: chain(*(pictures.run(model(), each, args.repeats, scratch) for each in runtimes)),
            "start-up": lambda: pictures.start_up(model(), args.repeats),
            "scoring": lambda: scoring.run(args.score, args.repeats),
            "first-step": lambda: scale.first_step(scratch),
            "growth": lambda: scale.growth(model(), scratch),
        }
        print("| Work | captioner | Baseline | Ratio |\n|---|---|---|---|")
        for name in args.only:
            for row in parts[name]():
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
