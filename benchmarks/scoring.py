"""`captioner score` beside pycocoevalcap, each as a whole process: time, peak memory and scores.

    python benchmarks/scoring.py                                    # 40,000 generated images of five references
    python benchmarks/scoring.py --predictions P --references R     # COCO results and COCO captions

Needs the `meteor` extra, Java, and Linux or macOS.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from typing import Any

# pycocoevalcap's own steps, without METEOR and SPICE.
OFFICIAL = """
import json, sys
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from pycocotools.coco import COCO

references = COCO(sys.argv[2])
references.dataset.setdefault("info", {})
results = references.loadRes(sys.argv[1])
ids = results.getImgIds()
truth, guess = (PTBTokenizer().tokenize({i: coco.imgToAnns[i] for i in ids}) for coco in (references, results))
bleu, rouge, cider = (metric.compute_score(truth, guess)[0] for metric in (Bleu(4), Rouge(), Cider()))
names = ["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "CIDEr-D"]
print(json.dumps({"scores": {name: 100 * score for name, score in zip(names, [*bleu, rouge, cider])}}))
"""


def generate(folder: Path, images: int) -> tuple[Path, Path]:
    """Predictions and references of COCO's lengths, with word frequencies by Zipf's law. Seeded."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=2 + len(str(rank)))) for rank in range(20_000)]
    weights = list(accumulate(rank**-1.2 for rank in range(1, len(words) + 1)))

    def caption(scene: list[str]) -> str:
        """A stretch of the image's own words, with about half of them replaced."""
        start, length = rng.randrange(4), rng.randint(8, 13)
        pairs = zip(scene[start : start + length], rng.choices(words, cum_weights=weights, k=length), strict=True)
        text = " ".join(rng.choice(pair) + rng.choices(["", ",", "'s"], [988, 10, 2])[0] for pair in pairs)
        return text.capitalize() + "."

    scenes = [rng.choices(words, cum_weights=weights, k=16) for _ in range(images)]
    notes = [{"id": n, "image_id": n // 5, "caption": caption(scenes[n // 5])} for n in range(5 * images)]
    pictures = [{"id": n, "file_name": f"{n:012}.jpg"} for n in range(images)]
    predictions, references = folder / "predictions.json", folder / "references.json"
    predictions.write_text(json.dumps([{"image_id": n, "caption": caption(scenes[n])} for n in range(images)]))
    references.write_text(json.dumps({"images": pictures, "annotations": notes}))
    return predictions, references


def measure(*arguments: str | Path) -> dict[str, Any]:
    """Run Python once. The peak is that of the largest single process, Java included."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("A scorer failed; its message is above.")
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        "scores": json.loads(output.splitlines()[-1])["scores"],
    }


def run(files: tuple[Path, Path] | None = None, *, images: int = 40_000, repeats: int = 3) -> dict[str, Any]:
    """Medians for both scorers, taking turns on (predictions, references) or on generated data."""
    with tempfile.TemporaryDirectory() as folder:
        predictions, references = files or generate(Path(folder), images)
        commands: dict[str, list[str | Path]] = {
            "captioner": ["-m", "captioner", "score", predictions, "--references", references, "--json"],
            "pycocoevalcap": ["-c", OFFICIAL, predictions, references],
        }
        rounds = [{name: measure(*command) for name, command in commands.items()} for _ in range(repeats)]
    ours, theirs = (
        rounds[0][name]
        | {key: statistics.median(runs[name][key] for runs in rounds) for key in ("seconds", "cpu_seconds", "peak_mb")}
        for name in commands
    )
    return {
        "captioner": ours,
        "pycocoevalcap": theirs,
        "speedup": theirs["seconds"] / ours["seconds"],
        "memory_share": ours["peak_mb"] / theirs["peak_mb"],
        "largest_score_gap": max(abs(ours["scores"][name] - score) for name, score in theirs["scores"].items()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--predictions", type=Path)
    parser.add_argument("--references", type=Path)
    parser.add_argument("--images", type=int, default=40_000, help="how many to generate")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if bool(args.predictions) != bool(args.references):
        parser.error("give both --predictions and --references, or neither")
    files = (args.predictions, args.references) if args.predictions else None
    print(json.dumps(run(files, images=args.images, repeats=args.repeats), indent=2))


if __name__ == "__main__":
    main()
