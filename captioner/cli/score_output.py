"""Scores as a table, as lines of JSON and as a file with a row for each image."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.atomic import atomic_write
from captioner.data.records import ImageId
from captioner.metrics.result import Result


def print_json(result: Result, **details: Any) -> None:
    """One line, with whatever else the command knows about the result."""
    print(json.dumps(result.to_dict() | details))


def print_table(results: Mapping[str, Result], p_values: Mapping[str, Mapping[str, float]] | None = None) -> None:
    """A column for each named result and a row for each measure, then the signatures."""
    first = next(iter(results.values()))
    labels = ["", *first.scores, "images", "mean length", "vocabulary", "distinct captions"]
    columns = [labels, *([name, *_cells(result, (p_values or {}).get(name, {}))] for name, result in results.items())]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print()
    if first.resampled:
        print("[ ]: 95% interval" + ("; p: paired bootstrap against the first column" if p_values else ""))
    signatures = {result.signature for result in results.values()}
    for name, result in results.items():
        if len(signatures) > 1 or result is first:
            print(result.signature + (f"  ({name})" if len(signatures) > 1 else ""))


def _cells(result: Result, p_values: Mapping[str, float]) -> list[str]:
    cells, intervals = [], result.intervals
    for name, score in result.scores.items():
        cell = "undefined" if math.isnan(score) else f"{score:6.2f}"
        cell += " [{:.2f}, {:.2f}]".format(*intervals[name]) if name in intervals else ""
        cells.append(cell + (f" p={p_values[name]:.3f}" if name in p_values else ""))
    return [
        *cells,
        f"{result.images:6}",
        f"{result.mean_length:6.2f}",
        f"{result.vocabulary:6}",
        f"{result.distinct:6.1%}",
    ]


def image_rows(result: Result, ids: Sequence[ImageId], captions: Sequence[str], **details: str) -> list[dict[str, Any]]:
    """Each image's id, caption and scores, for `write_per_image`."""
    columns = {
        name: [None if math.isnan(s) else s for s in scores.tolist()] for name, scores in result.per_image.items()
    }
    columns = {"image_id": ids, "caption": captions, **columns}
    return [details | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_per_image(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with atomic_write(path) as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
