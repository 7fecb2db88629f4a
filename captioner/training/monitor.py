"""Showing a run: on the terminal, in its metrics log, in TensorBoard and as a picture."""

import logging
from collections.abc import Sequence

from torch.utils.tensorboard import SummaryWriter

from captioner.datasets.samples import Sample
from captioner.reports.plots import plot_curves
from captioner.training.run_folder import EpochMetrics, RunFolder, best_epoch

log = logging.getLogger(__name__)
EXAMPLES = 3


def report_epoch(
    folder: RunFolder, history: Sequence[EpochMetrics], epochs: int, samples: Sequence[Sample], captions: Sequence[str]
) -> None:
    row = history[-1]
    figures = {name: value for name, value in row.items() if isinstance(value, float)}
    shown = "  ".join(f"{name} {row[name]:.2f}" for name in ("loss", "reward", "BLEU-4", "CIDEr-D") if name in figures)
    best = "  (best)" if best_epoch(history) is row else ""
    log.info("Epoch %d/%d  %s  %.0f s%s", row["epoch"], epochs, shown, row["seconds"], best)
    for index in range(0, len(samples), -(-len(samples) // EXAMPLES)):
        log.info("    %s: %s", samples[index].record.path.name, captions[index])

    folder.write_metrics(history)
    plot_curves({folder.path.name: history}, folder.curves)
    # `purge_step` hides what a killed run had logged for this epoch.
    with SummaryWriter(folder.tensorboard, purge_step=row["epoch"]) as board:
        for name, value in figures.items():
            board.add_scalar(name, value, row["epoch"])
