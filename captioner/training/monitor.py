"""Showing a run: on the terminal, in its metrics log, in TensorBoard and as a picture."""

import logging
from collections.abc import Sequence

from torch.utils.tensorboard import SummaryWriter

from captioner.datasets.samples import Sample
from captioner.errors import Setting
from captioner.reports.plots import plot_curves
from captioner.training.run_folder import EpochMetrics, RunFolder, best_epoch

log = logging.getLogger(__name__)
EXAMPLES = 3
FAST = 1.15


def report_epoch(
    folder: RunFolder, history: Sequence[EpochMetrics], epochs: int, samples: Sequence[Sample], captions: Sequence[str]
) -> None:
    row = history[-1]
    figures = {name: value for name, value in row.items() if isinstance(value, float)}
    shown = "  ".join(
        f"{name} {row[name]:.2f}" for name in ("loss", "reward", "BLEU-4", "CIDEr-D", "subjects") if name in figures
    )
    best = "  (best)" if best_epoch(history) is row and not row.get("kept") else ""
    log.info("Epoch %d/%d  %s  %.0f s%s", row["epoch"], epochs, shown, row["seconds"], best)
    for index in range(0, len(samples), -(-len(samples) // EXAMPLES) or 1):
        log.info("    %s: %s", samples[index].record.path.name, captions[index])

    folder.write_metrics(history)
    plot_curves({folder.path.name: history}, folder.curves)
    # `purge_step` hides what a killed run had logged for this epoch.
    with SummaryWriter(folder.tensorboard, purge_step=row["epoch"]) as board:
        for name, value in figures.items():
            board.add_scalar(name, value, row["epoch"])


def warn_if_cut_short(history: Sequence[EpochMetrics]) -> None:
    """The learning rate falls to zero, so every run levels off in its last epoch. Its last third tells more."""
    last = history[-1]
    earlier = next((row for row in reversed(history) if 0 < row["epoch"] <= 2 / 3 * last["epoch"]), None)
    if earlier is None or best_epoch(history) is not last:
        return
    if "CIDEr-D" in last:
        name, is_improving = "CIDEr-D", last["CIDEr-D"] > FAST * earlier["CIDEr-D"]
    else:  # With no validation, only a loss that is still high says that there is more to learn.
        name, is_improving = "loss", "loss" in last and earlier["loss"] > FAST * last["loss"] > 2
    if is_improving:
        log.warning(
            "The run ended while still improving fast: its %s went from %.1f to %.1f in the last third. Try %s.",
            *(name, earlier[name], last[name], Setting("trainer.epochs", 2 * last["epoch"])),
        )
