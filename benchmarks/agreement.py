"""What speed costs: how many captions change with precision, batch size or export, and how far CIDEr-D moves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import captioner as api
from benchmarks.timing import Measurement
from captioner.datasets.records import Record

Way = Callable[[list[Path]], list[str]]


def by_precision(model: Path, device: str, records: Sequence[Record]) -> Iterator[Measurement]:
    plain = api.load(model, device=device, precision="fp32")

    def singly(captioner: api.Captioner) -> Way:
        return lambda paths: [captioner.caption(path) for path in paths]

    default = api.load(model, device=device)
    ways: dict[str, Way] = {"float32, one picture at a time": singly(plain), "The default": default.caption}
    yield from _against(default, "the default", {"The default, one picture at a time": singly(default)}, records)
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
