"""`captioner caption`: captions for pictures and folders."""

import argparse
import logging
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from captioner.cli import arguments
from captioner.cli.model_arguments import add_decoding_arguments, add_model_arguments, decoding_options, load_captioner
from captioner.errors import CaptionerError

log = logging.getLogger(__name__)
FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".json": "coco"}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="captioner caption", description="Caption pictures and folders of them.")
    add = parser.add_argument
    add("paths", nargs="+", type=arguments.path, metavar="PATH", help="pictures, and folders to search")
    add("--format", choices=["text", "jsonl", "csv", "coco", "sidecar"], help="default: by --output's suffix, or text")
    add("--output", type=arguments.path, metavar="FILE", help="write here; a rerun continues where it stopped")
    add("--overwrite", action="store_true", help="replace what earlier runs wrote")
    add("--attention", type=arguments.path, metavar="DIR", help="draw where the model looked for each word")
    add("--report", type=arguments.path, metavar="FILE.html", help="write a page of the pictures and their captions")
    add_model_arguments(parser)
    add_decoding_arguments(parser, sampling=True)
    return parser.parse_intermixed_args(argv)


def main(argv: list[str]) -> int:
    args = parse(argv)
    options = decoding_options(args)
    # A rerun must go on without --overwrite, which would also discard its captions.
    report = args.report and arguments.free_name(args.report, args.overwrite)
    illustrate = bool(args.attention or report)
    form = args.format or FORMAT_OF_SUFFIX.get(args.output.suffix.lower() if args.output else "", "text")

    from tqdm import tqdm

    from captioner.cli.illustrations import FIGURE_SUFFIX, Illustrations
    from captioner.pictures.finding import find_images
    from captioner.pictures.loading import ImageError
    from captioner.results import open_writer

    def find() -> Iterator[Path]:
        named = set(args.paths)  # Figures from an earlier run are not photos, unless asked for by name.
        return (path for path in find_images(args.paths) if path in named or not path.name.endswith(FIGURE_SUFFIX))

    done = failed = 0
    with open_writer(form, args.output, args.overwrite, options.top) as writer:
        pending = writer.pending(find)
        # Figures and the report cover every picture, also those whose captions an earlier run wrote.
        unwritten = set(pending) if illustrate else None
        pending = find() if illustrate else pending
        first = next(pending, None)
        if first is None and not writer.skipped:
            raise CaptionerError(f"no pictures in {', '.join(map(str, args.paths))}")
        if first is not None:
            captioner = load_captioner(args)
            captioner.check(options, explain=illustrate)
            if args.attention and not captioner.attends:
                raise CaptionerError("--attention: this model has none; train decoder=attention_lstm or transformer")
            illustrations = Illustrations(args.paths, args.attention, report, overwrite=args.overwrite)
            results = captioner.stream(chain([first], pending), options, explain=illustrate)
            # Captions on the terminal are their own progress, and a bar would run through them.
            quiet = True if form != "sidecar" and not args.output and sys.stdout.isatty() else None
            try:
                for path, result in tqdm(results, "Captioning", unit=" pictures", leave=False, disable=quiet):
                    if isinstance(result, ImageError):
                        tqdm.write(f"error: {result}", sys.stderr)
                        failed += 1
                        continue
                    illustrations.add(path, result[0])
                    if unwritten is None or path in unwritten:
                        writer.write(path, result)
                        done += 1
            finally:
                illustrations.finish()
    if failed or writer.skipped or args.output or form == "sidecar":
        skipped = f" Skipped {writer.skipped} already done (--overwrite redoes them)." if writer.skipped else ""
        log.info("Captioned %d.%s%s", done, f" Could not read {failed}." if failed else "", skipped)
    return 1 if failed else 0
