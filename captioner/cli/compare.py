"""`captioner compare`: one table and one plot for several runs."""

import argparse
import logging
import math

from captioner.cli import arguments
from captioner.errors import CaptionerError

log = logging.getLogger(__name__)
METRICS = ("BLEU-4", "CIDEr-D")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="captioner compare", description="Print each run's best validation scores, and plot their curves."
    )
    parser.add_argument("runs", nargs="+", type=arguments.path, metavar="RUN", help="a run's folder, or a sweep's")
    arguments.add_plot_arguments(parser, "comparison")
    args = parser.parse_intermixed_args(argv)

    from captioner.cli.score_output import with_interval
    from captioner.reports.plots import plot_curves
    from captioner.training.comparison import find_runs, label_runs
    from captioner.training.run_folder import best_epoch

    found = find_runs(args.runs)
    output = arguments.plot_path(args, "comparison", [file for run in found for file in arguments.run_files(run.path)])
    runs = []
    for run in found:
        if run.metrics.exists():
            runs.append(run)
        else:
            log.warning("Leaving out %s, which has not finished an epoch.", run.path)
    if not runs:
        raise CaptionerError("none of these runs has finished an epoch")
    histories = {label: run.read_metrics() for label, run in zip(label_runs(runs), runs, strict=True)}

    table = [["Run", *METRICS, "Best epoch", "Parameters", "Training time"]]
    for label, history in histories.items():
        best, last = best_epoch(history), history[-1]
        figures = [f"{best['epoch']} of {last['epoch']}", f"{last['parameters'] / 1e6:.1f} M", minutes(last["seconds"])]
        table.append(
            [
                label,
                *(with_interval(best.get(name, math.nan), best.get("intervals", {}).get(name)) for name in METRICS),
                *figures,
            ]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in [table[0], ["-" * width for width in widths], *table[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print("\nValidation scores with 95% intervals.")
    if len({history[-1].get("signature", "").rpartition("|")[0] for history in histories.values()}) > 1:
        log.warning("These runs were validated on different pictures or captions, so their scores do not compare.")
    plot_curves(histories, output)
    log.info("Wrote %s", output)
    return 0


def minutes(seconds: float) -> str:
    return f"{seconds / 60:.1f} min"
