"""A table of scores as Markdown, CSV or LaTeX. In each, the names of runs stay text whatever they hold."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass

from captioner.text.cells import escape, guard

SIGNIFICANT = 0.05
SUFFIXES = {".md": "markdown", ".csv": "csv", ".tex": "latex"}

_MARKDOWN_SYNTAX = re.compile(r"[\\|<>*\[\]`&$~]|(?<![^\W_])_|_(?![^\W_])")  # An underscore inside a word is plain.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "{}$&#_%"}
    | {character: f"{{{character}}}" for character in "[]*"}  # These would be read as options of the \\ before them.
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {"±": r"$\pm$", "†": r"$^\dagger$"}
)


@dataclass(frozen=True)
class Score:
    """A cell that CSV spreads over several columns. NaN and None are both shown as missing."""

    value: float
    deviation: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None

    def text(self, with_interval: bool) -> str:
        if math.isnan(self.value):
            return "n/a"
        parts = [f"{self.value:.1f}"]
        if self.deviation is not None:
            parts.append(f"± {self.deviation:.1f}")
        if with_interval and self.low is not None:
            parts.append(f"[{self.low:.1f}, {self.high:.1f}]")
        return " ".join(parts) + "†" * (self.p_value is not None and self.p_value < SIGNIFICANT)


@dataclass(frozen=True)
class ScoreTable:
    rows: Sequence[Mapping[str, str | Score]]  # Each by its columns' headings.
    notes: Sequence[str]  # Our own words, so they are not escaped.
    signatures: Sequence[str]  # One for each row.
    with_intervals: bool = False

    def render(self, form: str) -> str:
        return {"markdown": self._markdown, "csv": self._csv, "latex": self._latex}[form]()

    def _markdown(self) -> str:
        heading, *body = self._aligned(lambda text: _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape(text)), str)
        lines = [f"| {' | '.join(row)} |" for row in (heading, ["-" * len(cell) for cell in heading], *body)]
        return "\n".join([*lines, "", *self.notes, ""])

    def _latex(self) -> str:
        def spell(text: str) -> str:
            return re.sub("-(?=-)", "-{}", escape(text).translate(_LATEX))

        heading, *body = (" & ".join(row) + r" \\" for row in self._aligned(spell, spell))
        start = rf"\begin{{tabular}}{{l{'r' * (len(self.rows[0]) - 1)}}}"
        notes = [f"% {note}" for note in (r"Needs \usepackage{booktabs}.", *self.notes)]
        return "\n".join(
            [*notes, start, r"\toprule", heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
        )

    def _aligned(self, spell_text: Callable[[str], str], spell_score: Callable[[str], str]) -> list[list[str]]:
        def spell(cell: str | Score) -> str:
            return spell_text(cell) if isinstance(cell, str) else spell_score(cell.text(self.with_intervals))

        rows = [list(map(spell_text, self.rows[0])), *(list(map(spell, row.values())) for row in self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        return [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]

    def _csv(self) -> str:
        records = []
        for row, signature in zip(self.rows, self.signatures, strict=True):
            record: dict[str, object] = {}
            for heading, cell in {**row, "Signature": signature}.items():
                if isinstance(cell, str):
                    record[heading] = guard(escape(cell))
                    continue
                for suffix, figure in zip(("", " sd", " low", " high", " p"), astuple(cell), strict=True):
                    record[heading + suffix] = "" if figure is None or math.isnan(figure) else round(figure, 4)
            records.append(record)
        text = io.StringIO()
        writer = csv.DictWriter(text, list(records[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
        return text.getvalue()
