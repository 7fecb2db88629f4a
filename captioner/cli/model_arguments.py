"""The options of the commands that run a model."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING

from captioner.cli import arguments
from captioner.decoding.options import Decoding

if TYPE_CHECKING:
    from captioner.inference.base import Captioner


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        default=[],
        action="append",
        type=arguments.path,
        metavar="M",
        help="a model file, a run's folder or an .onnx file (default: bundled); several make an ensemble",
    )
    add_model_files(add)
    add("--device", default="auto", help="auto (the default), cpu, cuda, cuda:N or mps")
    add("--precision", default="auto", choices=["auto", "fp32", "bf16"], help="auto is fast, and fp32 is exact")


def add_model_files(add: Callable[..., object]) -> None:
    """The files that a model may need besides its own."""
    add("--encoder-file", type=arguments.path, metavar="FILE", help="the encoder's weights, if they have moved")
    add("--plugin", type=arguments.path, metavar="FILE.py", help="the file that defines the model's decoder")


def add_decoding_arguments(parser: argparse.ArgumentParser, *, sampling: bool) -> None:
    add = parser.add_argument_group("decoding").add_argument
    add("--style", metavar="NAME", help="one of the styles that the model learnt, such as the bundled model's coco")
    add("--beam", type=int, metavar="N", help=f"the beam's width (default {Decoding.beam}); 1 is greedy")
    add("--length-penalty", type=float, metavar="X", help=f"more is longer (default {Decoding.length_penalty})")
    add("--min-length", type=int, metavar="N", help="the fewest words")
    add("--max-length", type=int, metavar="N", help="the most words (default: as the longest training caption)")
    add("--no-repeat-ngram", type=int, metavar="N", help="let no run of N words occur twice")
    add("--prefix", metavar="TEXT", help='start every caption with this, such as "a photo of"')
    if sampling:
        add("--top", type=int, metavar="N", help="give the best N candidates, with their scores")
        add("--sample", action="store_true", default=None, help="draw words at random; the next three imply it")
        add("--temperature", type=float, metavar="X", help="below 1 is safer, above 1 wilder")
        add("--top-k", type=int, metavar="N", help="draw from the N likeliest words")
        add("--top-p", type=float, metavar="P", help="draw from the fewest words whose probabilities reach P")
        add("--seed", type=int, metavar="N", help="the same seed draws the same captions (default 0)")


def decoding_options(args: argparse.Namespace) -> Decoding:
    given = {field.name: value for field in fields(Decoding) if (value := vars(args).get(field.name)) is not None}
    if given.keys() & {"temperature", "top_k", "top_p"}:
        given["sample"] = True
    return Decoding(**given)


def load_captioner(args: argparse.Namespace) -> "Captioner":
    from captioner.inference.loading import load

    return load(
        *args.model, device=args.device, precision=args.precision, encoder_file=args.encoder_file, plugin=args.plugin
    )
