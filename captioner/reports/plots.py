"""Curves that set runs and models side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.reports.fonts import font_for

PANELS = {
    "loss": "Training loss",
    "reward": "Training reward",
    "BLEU-4": "Validation BLEU-4",
    "CIDEr-D": "Validation CIDEr-D",
}
MARKERS = "os^Dv<>"  # Seven against ten colours: seventy curves before a style repeats.


def plot_curves(runs: Mapping[str, Sequence[Mapping[str, float]]], path: Path) -> None:
    """Plot each run's per-epoch rows, with a panel for every measure that some run has."""
    keys = [key for key in PANELS if any(key in row for rows in runs.values() for row in rows)]
    if not keys:
        raise CaptionerError("there are no curves to plot yet; wait until a run has finished an epoch")
    figure = Figure(figsize=(max(6, 4 * len(keys)), 3.6))
    for position, key in enumerate(keys, 1):
        axes = _panel(figure.add_subplot(1, len(keys), position), PANELS[key], "Epoch")
        for index, rows in enumerate(runs.values()):
            measured = [row for row in rows if key in row]
            axes.plot([row["epoch"] for row in measured], [row[key] for row in measured], **_style(index))
    _save(figure, list(runs), path)


def plot_gradients(curves: Mapping[str, Sequence[float]], path: Path) -> None:
    """Plot each model's relative gradient norm against the number of steps back in time."""
    figure = Figure(figsize=(7, 4.2))
    axes = _panel(figure.add_subplot(), "Gradient of a late word's loss, back through time", "Steps back in time")
    axes.set_ylabel("Gradient norm, relative to step 0")
    axes.set_yscale("log", nonpositive="mask")  # A gradient of exactly zero ends its curve.
    for index, norms in enumerate(curves.values()):
        axes.plot(norms, **_style(index))
    _save(figure, list(curves), path)


def _style(index: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](index % 10), "marker": MARKERS[index % len(MARKERS)], "markersize": 3.5}


def _panel(axes: Axes, title: str, steps: str) -> Axes:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set_xlabel(steps)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid(color="#e4e7ec")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _save(figure: Figure, names: list[str], path: Path) -> None:
    kind = path.suffix[1:].lower() or "png"
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise CaptionerError(f"cannot write a plot to {path}; end its name in .png, .svg, .pdf or .jpg")
    figure.tight_layout()
    # The legend hangs below the figure and the file grows to hold it, so long names never squeeze the panels.
    column_inches = 0.8 + 0.08 * max(map(len, names), default=0)
    legend = figure.legend(
        [Line2D([], [], **_style(index)) for index in range(len(names))],
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=max(1, int(figure.get_figwidth() / column_inches)),
        frameon=False,
        prop=FontProperties(fname=font_for("".join(names)), size=10),
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with atomic_write(path, durable=False) as file:
        figure.savefig(file, format=kind, dpi=130, bbox_inches="tight")
