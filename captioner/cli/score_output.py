"""Scores as a table, as lines of JSON and as a file with a row for each image."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.atomic import atomic_write
from captioner.datasets.records import ImageId
from captioner.metrics.result import Result
from captioner.provenance import mark_as_own
from captioner.text.cells import guard


def print_json(result: Result, **details: Any) -> None:
    """One line, with whatever else the command knows about the result."""
    print(json.dumps(result.to_dict() | details))


def print_table(
    names: Sequence[str], results: Sequence[Result], p_values: Sequence[Mapping[str, float]], available: int
) -> None:
    """A column for each result, then the signatures. `available` counts the images that have references."""
    columns = [["", *results[0].scores, "images", "mean length", "vocabulary", "distinct captions"]]
    for name, result, tested in zip(names, results, p_values, strict=True):
        columns.append([name, *_cells(result, tested, available)])
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print()
    if any(result.resampled for result in results):
        print(
            "[ ]: 95% interval"
            + (", too narrow with under 30 images" if min(result.images for result in results) < 30 else "")
            + ("; p: paired test against the first column" if any(p_values) else "")
        )
    if len({result.signature for result in results}) == 1:
        print(results[0].signature)
    else:
        print(*(f"{name}: {result.signature}" for name, result in zip(names, results, strict=True)), sep="\n")


def with_interval(score: float, interval: Sequence[float] | None, digits: int = 1) -> str:
    if math.isnan(score):
        return "undefined"
    return f"{score:.{digits}f}" + (f" [{interval[0]:.{digits}f}, {interval[1]:.{digits}f}]" if interval else "")


def _cells(result: Result, p_values: Mapping[str, float], available: int) -> list[str]:
    cells, intervals = [], result.intervals
    for name, score in result.scores.items():
        cell = with_interval(score, intervals.get(name), digits=2)
        cell = " " * (6 - len(cell.split()[0])) + cell
        cells.append(cell + (f" p={p_values[name]:.3f}" if name in p_values else ""))
    images = f"{result.images:6}" + (f" of {available}" if available != result.images else "")
    return [*cells, images, f"{result.mean_length:6.2f}", f"{result.vocabulary:6}", f"{result.distinct:6.1%}"]


def image_rows(result: Result, ids: Sequence[ImageId], captions: Sequence[str], **details: str) -> list[dict[str, Any]]:
    """Each image's id, caption and scores, for `write_per_image`."""
    columns: dict[str, Sequence[Any]] = {"image_id": ids, "caption": captions}
    for name, scores in result.per_image.items():
        columns[name] = [None if math.isnan(score) else score for score in scores.tolist()]
    return [details | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_per_image(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """CSV, TSV or a JSON list if the name says so, and otherwise JSON Lines."""
    text, suffix = io.StringIO(), path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        writer = csv.writer(text, dialect="excel" if suffix == ".csv" else "excel-tab")
        writer.writerow(rows[0])
        writer.writerows([guard(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in rows)
    elif suffix == ".json":
        json.dump(rows, text)
    else:
        text.writelines(json.dumps(row) + "\n" for row in rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))
    mark_as_own(path, [row["caption"] for row in rows])
