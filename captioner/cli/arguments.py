"""Argument types and checks that the commands share."""

import argparse
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from captioner.errors import CaptionerError
from captioner.paths import expand_home

path = expand_home


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def shell_quote(text: str) -> str:
    """For the commands that we print for users to type."""
    if os.name == "nt":  # cmd knows only double quotes.
        return text if re.fullmatch(r"[\w.:\\/-]+", text) else f'"{text}"'
    return shlex.quote(text)


def check_new_file(path: Path | None, overwrite: bool) -> None:
    """Fail before the long work, not after it."""
    if path is None:
        return
    if path.is_dir():
        raise CaptionerError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise CaptionerError(f"{path} exists; choose another name, or add --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def numbered_names(path: Path) -> Iterator[Path]:
    """x.png, x_2.png, x_3.png and so on."""
    return (path.with_stem(f"{path.stem}_{number}") if number > 1 else path for number in count(1))


def add_plot_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("--output", type=path, metavar="FILE", help=f"the plot: png, svg or pdf (default {name}.png)")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def free_name(path: Path, overwrite: bool) -> Path:
    """The path, or a numbered one if that is taken."""
    free = next(name for name in numbered_names(path) if overwrite or not name.is_file())
    check_new_file(free, overwrite)
    return free


def plot_path(args: argparse.Namespace, name: str) -> Path:
    check_new_file(args.output, args.overwrite)
    return args.output or free_name(Path(f"{name}.png"), args.overwrite)
