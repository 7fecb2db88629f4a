"""`captioner train`: train the runs that Hydra's overrides describe."""

import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.cli.arguments import shell_quote
from captioner.cli.imports import import_nltk_alone
from captioner.paths import CONF

if TYPE_CHECKING:
    from captioner.cli.hydra_jobs import Job
    from captioner.training.config import Config

USAGE = """\
Train a captioning model. With no arguments it learns generated scenes of shapes.

  captioner train data=coco data.root=DIR decoder=attention_lstm trainer.epochs=10 output_dir=RUN
  captioner train resume=RUN
  captioner train --multirun decoder=lstm,attention_lstm,transformer output_dir=SWEEP

GROUP=CHOICE picks one of a group's files, and KEY=VALUE sets any key below, as in trainer.epochs=10.
A choice has its own keys: see them with, for example, data=custom --help.
--cfg job prints the config that a command would use. --hydra-help lists Hydra's other flags.
"""


def main(argv: list[str]) -> int:
    if {"-h", "--help"}.intersection(argv):
        print_help(argv)
        return 0

    from captioner.cli.hydra_jobs import compose_and_run

    compose_and_run(argv, run)
    return 0


def print_help(argv: list[str]) -> None:
    """The config files as they are written: Hydra's own help is slow to come, and drops their comments."""
    defaults, *keys, _ = (CONF / "config.yaml").read_text().split("\n\n")  # The last part is Hydra's own.
    print(USAGE, *keys, sep="\n")
    for group, default in re.findall(r"- (\w+): (\w+)", defaults):
        files = {file.stem: file for file in sorted((CONF / group).glob("*.yaml"))}
        print(f"\n{group}:", textwrap.fill(", ".join(files), 100, initial_indent="# ", subsequent_indent="  # "))
        if file := files.get(next((name for name in files if f"{group}={name}" in argv), default)):
            print(textwrap.indent(file.read_text().rstrip(), "  "))


def run(jobs: Sequence["Job"]) -> None:
    import_nltk_alone()
    from captioner.training.run import check_decoder, train
    from captioner.training.run_folder import best_epoch

    for config, _ in jobs:
        check_decoder(config)
    for config, resuming in jobs:
        best = best_epoch(train(config, resuming=resuming))
        if os.environ.get("RANK", "0") == "0":
            scores = (f"{name} {best[name]:.1f}" for name in ("BLEU-1", "BLEU-4", "ROUGE-L", "CIDEr-D") if name in best)
            kept = "Kept the last model" if best.get("kept") else "Best on validation"
            print(f"{kept}, at epoch {best['epoch']}" + ":" * ("ROUGE-L" in best), *scores, sep="  ", flush=True)
            if best["epoch"] == 0:
                print("No epoch beat the starting model on validation, so the saved weights are still that model's.")
    if os.environ.get("RANK", "0") == "0":
        print_next_steps(jobs[-1].config, sweep=len(jobs) > 1, validated="ROUGE-L" in best)


def print_next_steps(config: "Config", *, sweep: bool, validated: bool) -> None:
    folder = config.output_dir.parent if sweep else config.output_dir
    typed = shell_quote(str(folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder))
    if sweep:
        print(f"Next:\n  captioner compare {typed}")
        return
    model = f"--model {typed}" + (f" --plugin {shell_quote(str(config.plugin))}" if config.plugin else "")
    print(
        "Next:", *[f"captioner evaluate {model}"] * validated, f"captioner caption {model} PHOTO_OR_FOLDER", sep="\n  "
    )
    if config.data.name == "shapes":
        print("This model knows only shapes. For real photos, leave --model out, or train on COCO (1 GB with --small):")
        print("  captioner download coco --small\n  captioner train data=coco")
