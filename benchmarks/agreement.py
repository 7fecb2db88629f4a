"""What speed costs: how many captions change with precision, batch size or export, and how far CIDEr-D moves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import captioner as api
from benchmarks.timing import Row
from captioner.data.records import Record
from captioner.runtime import Runtime


class RoundedProducts(TorchDispatchMode):
    """bfloat16 products as the hardware makes them: summed in float32, then rounded. torch emulates them slowly."""

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_product = func.overloadpacket.__name__ in ("convolution", "mm", "addmm", "bmm", "baddbmm")
        if is_product and args[0].dtype == torch.bfloat16:
            return func(*(arg.float() if isinstance(arg, Tensor) else arg for arg in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})


def in_torch(model: Path, device: str, records: Sequence[Record]) -> Iterator[Row]:
    plain, half = (api.load(model, device=device, precision=precision) for precision in ("fp32", "bf16"))
    native = Runtime.choose(device).dtype == torch.bfloat16

    def in_bfloat16(paths: list[Path]) -> list[str]:
        with nullcontext() if native else RoundedProducts():
            return half.caption(paths)

    ways = {
        "One picture at a time": lambda paths: [plain.caption(path) for path in paths],
        "bfloat16" if native else "bfloat16, simulated": in_bfloat16,
    }
    return _against(plain, ways, records)


def exported(model: Path, files: Mapping[str, Path], records: Sequence[Record]) -> Iterator[Row]:
    ways = {name.capitalize(): api.load(file).caption for name, file in files.items()}
    return _against(api.load(model, device="cpu", precision="fp32"), ways, records)


def _against(
    plain: api.Captioner, ways: Mapping[str, Callable[[list[Path]], list[str]]], records: Sequence[Record]
) -> Iterator[Row]:
    paths, scorer = [record.path for record in records], api.Scorer([record.captions for record in records])
    expected = plain.caption(paths)
    before = scorer.score(expected).scores["CIDEr-D"]
    for name, way in ways.items():
        captions = way(paths)
        changed = sum(one != other for one, other in zip(captions, expected, strict=True))
        after = scorer.score(captions).scores["CIDEr-D"]
        outcome = f"{changed} of {len(paths):,} captions change; CIDEr-D {after:.1f}"
        yield Row(name, outcome, f"float32 in batches: {before:.1f}", f"{after - before:+.1f}")
