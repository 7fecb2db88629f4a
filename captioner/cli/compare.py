"""`captioner compare`: one table and one plot for several runs."""

import argparse
import logging
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from captioner.atomic import atomic_write
from captioner.cli import arguments
from captioner.cli.evaluate import add_data_arguments, check_data_arguments, data_inputs
from captioner.cli.metric_arguments import add_metric_arguments
from captioner.cli.model_arguments import add_decoding_arguments, add_model_files
from captioner.cli.tables import SUFFIXES, Score, ScoreTable
from captioner.errors import CaptionerError

if TYPE_CHECKING:
    from captioner.training.run_folder import EpochMetrics

log = logging.getLogger(__name__)
METRICS = ("BLEU-4", "CIDEr-D")
WITHOUT_EVALUATING = ("runs", "format", "table", "output", "overwrite")  # The options that the training logs serve.


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="captioner compare",
        description="Print each run's best validation scores, and plot their curves. With --split, --references or "
        "--images, evaluate the runs instead, and print each experiment's mean and deviation over its seeds.",
    )
    add = parser.add_argument
    add("runs", nargs="+", type=arguments.path, metavar="RUN", help="a run's folder, or a sweep's")
    add("--split", choices=["val", "test"], help="evaluate on this split of the runs' own data, or of --references")
    add("--format", choices=list(SUFFIXES.values()), help="of the table (default: by its file's name, or markdown)")
    add("--table", type=arguments.path, metavar="FILE", help="also write the table to a file: .md, .csv or .tex")
    arguments.add_plot_arguments(parser, "comparison")
    add_data_arguments(parser)
    add_metric_arguments(parser)
    add_model = parser.add_argument_group("model").add_argument
    add_model_files(add_model)
    add_model("--device", default="auto", help="as for evaluate")
    add_model("--precision", default="auto", choices=["auto", "fp32", "bf16"], help="as for evaluate")
    add_decoding_arguments(parser, sampling=False)
    args = parser.parse_intermixed_args(argv)
    check_data_arguments(parser, args)
    if args.output and args.output.suffix.lower() in SUFFIXES:
        parser.error("--output is for the plot; name the table's file with --table")
    if args.table and not (args.format or args.table.suffix.lower() in SUFFIXES):
        parser.error("end the name of --table in .md, .csv or .tex, or give --format")
    if not evaluates(args):
        for name, value in vars(args).items():
            if name not in WITHOUT_EVALUATING and value != parser.get_default(name):
                parser.error(f"--{name.replace('_', '-')} is for evaluating the runs: add --split val or --split test")
    return args


def evaluates(args: argparse.Namespace) -> bool:
    return bool(args.split or args.references or args.images)


def main(argv: list[str]) -> int:
    args = parse(argv)

    from captioner.training.comparison import find_runs, label_runs

    found = find_runs(args.runs)
    inputs = [file for run in found for file in arguments.run_files(run.path)]
    inputs += filter(None, [*data_inputs(args), args.encoder_file, args.plugin])
    plot = arguments.plot_path(args, "comparison", inputs) if args.output or not evaluates(args) else None
    arguments.check_not_picture(args.table)
    arguments.check_distinct([args.table, plot])
    arguments.check_outputs([args.table], inputs, args.overwrite)
    runs = []
    for run in found:
        if run.metrics.exists():
            runs.append(run)
        else:
            log.warning("Leaving out %s, which has not finished an epoch.", run.path)
    if not runs:
        raise CaptionerError("none of these runs has finished an epoch")
    histories = {label: run.read_metrics() for label, run in zip(label_runs(runs), runs, strict=True)}

    if evaluates(args):
        from captioner.cli.evaluated_table import evaluated_table

        table = evaluated_table(runs, args)
    else:
        table = validation_table(histories)
    print(table.render(args.format or "markdown"), end="")
    if args.table:
        with atomic_write(args.table) as file:
            file.write(table.render(args.format or SUFFIXES[args.table.suffix.lower()]).encode())
        log.info("Wrote %s", args.table)
    if plot:
        from captioner.reports.plots import plot_curves

        plot_curves(histories, plot)
        log.info("Wrote %s", plot)
    return 0


def validation_table(histories: Mapping[str, Sequence["EpochMetrics"]]) -> ScoreTable:
    """What each run logged while it trained."""
    from captioner.training.run_folder import best_epoch

    rows: list[dict[str, str | Score]] = []
    for label, history in histories.items():
        best, last = best_epoch(history), history[-1]
        intervals = best.get("intervals", {})
        rows.append(
            {
                "Run": label,
                **{name: Score(best.get(name, math.nan), None, *intervals.get(name, ())) for name in METRICS},
                "Best epoch": f"{best['epoch']} of {last['epoch']}",
                "Parameters": f"{last['parameters'] / 1e6:.1f} M",
                "Training time": f"{last['seconds'] / 60:.1f} min",
            }
        )
    signatures = [history[-1].get("signature", "") for history in histories.values()]
    if len({signature.rpartition("|")[0] for signature in signatures if signature}) > 1:
        log.warning("These runs were validated on different pictures or captions, so their scores do not compare.")
    notes = ["Validation scores with 95% intervals."]
    if not all(signatures):
        notes.append("A run without validation has no scores, and keeps its last epoch. Score it with --references.")
    return ScoreTable(rows, notes, signatures, with_intervals=True)
