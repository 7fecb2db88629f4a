"""What speed costs: how many captions change with precision, batch size or export, and how far CIDEr-D moves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import torch

import captioner as api
from benchmarks.timing import Measurement
from captioner.datasets.records import Record
from captioner.runtime import Runtime

Way = Callable[[list[Path]], list[str]]


def in_torch(model: Path, device: str, records: Sequence[Record]) -> Iterator[Measurement]:
    plain = api.load(model, device=device, precision="fp32")

    def singly(captioner: api.Captioner) -> Way:
        return lambda paths: [captioner.caption(path) for path in paths]

    ways = {"float32, one picture at a time": singly(plain)}
    if Runtime.choose(device).dtype == torch.bfloat16:
        default = api.load(model, device=device)
        ways["bfloat16"] = default.caption
        yield from _against(default, "bfloat16", {"bfloat16, one picture at a time": singly(default)}, records)
    yield from _against(plain, "float32", ways, records)


def exported(model: Path, files: Mapping[str, Path], records: Sequence[Record]) -> Iterator[Measurement]:
    ways = {name.capitalize(): api.load(file).caption for name, file in files.items()}
    return _against(api.load(model, device="cpu", precision="fp32"), "float32", ways, records)


def _against(
    plain: api.Captioner, precision: str, ways: Mapping[str, Way], records: Sequence[Record]
) -> Iterator[Measurement]:
    paths, scorer = [record.path for record in records], api.Scorer([record.captions for record in records])
    expected = plain.caption(paths)
    before = scorer.score(expected).scores["CIDEr-D"]
    for name, way in ways.items():
        captions = way(paths)
        changed = sum(one != other for one, other in zip(captions, expected, strict=True))
        after = scorer.score(captions).scores["CIDEr-D"]
        outcome = f"{changed} of {len(paths):,} captions change; CIDEr-D {after:.1f}"
        yield Measurement(name, outcome, f"{precision} in batches: {before:.1f}", f"{after - before:+.1f}")
