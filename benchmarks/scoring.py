"""`captioner score` beside pycocoevalcap, each as a whole process: time, peak memory and scores. It needs Java."""

import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from benchmarks.timing import Measurement, captioner, python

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


def run(files: Sequence[Path] | None, repeats: int) -> Iterator[Measurement]:
    """Both scorers take turns on (predictions, references) in COCO's forms, or on 40,000 generated images."""
    with tempfile.TemporaryDirectory() as folder:
        predictions, references = files or generate(Path(folder), 40_000)
        rounds = [
            (
                captioner("score", predictions, "--references", references, "--json"),
                python("-c", OFFICIAL, predictions, references),
            )
            for _ in range(repeats)
        ]
    ours, theirs = (sorted(runs)[len(runs) // 2] for runs in zip(*rounds, strict=True))
    own, official = (json.loads(process.output.splitlines()[-1]) for process in (ours, theirs))
    gap = max(abs(own["scores"][name] - score) for name, score in official["scores"].items())
    yield Measurement(
        f"`score`, {own['images']:,} images (largest gap in a score: {gap:.4f})",
        f"{ours.seconds:.1f} s, {ours.peak_mb:.0f} MB",
        f"pycocoevalcap: {theirs.seconds:.1f} s, {theirs.peak_mb:.0f} MB",
        f"{theirs.seconds / ours.seconds:.1f}x",
    )
