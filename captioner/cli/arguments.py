"""Argument types and checks that the commands share."""

import argparse
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.atomic import is_stream
from captioner.errors import CaptionerError
from captioner.paths import BUNDLED, expand_home, locate_model
from captioner.pictures.finding import IMAGE_SUFFIXES
from captioner.provenance import is_own_output

if TYPE_CHECKING:
    from captioner.training.run_folder import RunFolder

NEVER_DATA = (".html", ".htm", ".onnx", ".pdf", ".svg")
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


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")


def model_files(models: Sequence[Path]) -> list[Path]:
    """The file that each `--model` stands for."""
    paths = [locate_model(model) for model in models or [BUNDLED]]
    return [_run_folder(path).model if path.is_dir() else path for path in paths]


def model_inputs(args: argparse.Namespace) -> list[Path]:
    """The files that a command's model options name, with the rest of each run's own files."""
    files = model_files(args.model) + [file for path in args.model or () if path.is_dir() for file in run_files(path)]
    return [*files, *filter(None, (args.encoder_file, vars(args).get("plugin")))]


def run_files(folder: Path) -> list[Path]:
    return [file for file in vars(_run_folder(folder)).values() if isinstance(file, Path) and file.is_file()]


def _run_folder(path: Path) -> "RunFolder":
    from captioner.training.run_folder import RunFolder

    return RunFolder(path)


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None], overwrite: bool) -> None:
    """Every command's check of the files that it will write, made before the long work."""
    check_distinct(outputs, inputs)
    for output in outputs:
        check_new_file(output, overwrite)


def check_distinct(outputs: Sequence[Path | None], inputs: Sequence[Path | None] = ()) -> None:
    """No output may replace an input or another output, under any name. An input may be a folder of data."""
    files = [output for output in outputs if output and not is_stream(output)]
    for index, output in enumerate(files):
        if any(_is_same(output, other) for other in files[:index]):
            raise CaptionerError(f"{output} is named for two outputs; give each its own name")
        for source in filter(None, inputs if output.exists() else ()):
            if _is_same(output, source) or _is_data_in(output, source):
                raise CaptionerError(f"writing {output} would overwrite an input; choose another name")


def _is_same(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):  # noqa: PTH110 - Path's raises on an overlong name.
        return one.samefile(other)
    return os.path.realpath(one).casefold() == os.path.realpath(other).casefold()  # Some disks ignore case.


def _is_data_in(file: Path, folder: Path) -> bool:
    """Any file in a folder of data may be part of it, except for those that captioner writes."""
    if not (file.is_file() and os.path.isdir(folder)):  # noqa: PTH112
        return False
    is_inside = any(place.is_relative_to(folder.resolve()) for place in (file.resolve(), file.parent.resolve()))
    return is_inside and file.suffix.lower() not in NEVER_DATA and not is_own_output(file)


def check_new_file(path: Path | None, overwrite: bool) -> None:
    if path is None or is_stream(path):
        return
    if path.is_dir():
        raise CaptionerError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise CaptionerError(f"{path} exists; choose another name, or add --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def check_not_picture(*outputs: Path | None) -> None:
    """For outputs that are text, in commands that search folders for pictures."""
    for output in outputs:
        if output and output.suffix.lower() in IMAGE_SUFFIXES:
            raise CaptionerError(f"{output} names a picture; choose another name")


def numbered_names(path: Path) -> Iterator[Path]:
    """x.png, x_2.png, x_3.png and so on."""
    return (path.with_stem(f"{path.stem}_{number}") if number > 1 else path for number in count(1))


def add_plot_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("--output", type=path, metavar="FILE", help=f"the plot: png, svg or pdf (default {name}.png)")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def free_name(path: Path, overwrite: bool) -> Path:
    """The path, or a numbered one if that is taken."""
    free = next(name for name in numbered_names(path) if overwrite or is_stream(name) or not name.is_file())
    check_new_file(free, overwrite)
    return free


def plot_path(args: argparse.Namespace, name: str, inputs: Sequence[Path | None] = ()) -> Path:
    check_outputs([args.output], inputs, args.overwrite)
    return args.output or free_name(Path(f"{name}.png"), args.overwrite)
