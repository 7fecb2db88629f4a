"""`captioner export`: a model as one ONNX file."""

import argparse
from pathlib import Path

from captioner.cli import arguments
from captioner.cli.model_arguments import add_model_files
from captioner.paths import BUNDLED, locate_model


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="captioner export", description="Write a model as one ONNX file, which runs without torch."
    )
    add = parser.add_argument
    add("--model", type=arguments.path, action="append", metavar="M", help="a model file or a run (default: bundled)")
    add("--output", required=True, type=arguments.path, metavar="FILE.onnx")
    add("--overwrite", action="store_true", help="replace that file")
    add("--int8", type=arguments.path, metavar="DIR", help="quantise the encoder, calibrating on these pictures")
    add("--check", type=arguments.path, metavar="DIR", help="compare the file with its source on these pictures")
    add_model_files(add)
    args = parser.parse_args(argv)
    if args.output.suffix.lower() != ".onnx":
        parser.error("--output must end in .onnx, by which the other commands know such a file")
    if args.model and len(args.model) > 1:
        parser.error("an ensemble cannot be exported; give --model once")
    return args


def main(argv: list[str]) -> int:
    args = parse(argv)
    output: Path = args.output
    arguments.check_outputs([output], arguments.model_inputs(args), args.overwrite)

    from captioner.export.writing import export

    source = locate_model(args.model[0]) if args.model else BUNDLED
    agreement = export(source, output, args.encoder_file, args.int8, args.check, args.plugin)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.0f} MB). It and its source give {agreement}.")
    print(f"Next:\n  captioner caption --model {arguments.shell_quote(str(output))} PHOTO_OR_FOLDER")
    return 0
