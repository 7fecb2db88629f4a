"""`captioner caption`: captions for pictures and folders."""

import argparse
import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captioner.cli import arguments
from captioner.cli.model_arguments import add_decoding_arguments, add_model_arguments, decoding_options, load_captioner
from captioner.decoding.options import Decoding
from captioner.errors import CaptionerError
from captioner.pictures import STANDARD_INPUT

if TYPE_CHECKING:
    from captioner.decoding.captions import Caption
    from captioner.pictures.loading import ImageError
    from captioner.results import Writer

log = logging.getLogger(__name__)
FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".json": "coco"}
SIDECARS = {"sidecar": ".txt", "xmp": ".xmp"}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="captioner caption", description="Caption pictures and folders of them.")
    add = parser.add_argument
    add("paths", nargs="+", type=picture_path, metavar="PATH", help="pictures, folders, or - for standard input")
    add("--format", choices=["text", "jsonl", "csv", "coco", *SIDECARS], help="default: by --output's suffix, or text")
    add("--output", type=arguments.path, metavar="FILE", help="write here; a rerun continues where it stopped")
    add("--redo", action="store_true", help="replace the captions that a model wrote, and keep those of people")
    add("--overwrite", action="store_true", help="replace every caption, also those that people wrote or edited")
    add("--min-confidence", type=arguments.share, default=0, metavar="X", help="leave less sure pictures uncaptioned")
    add("--attention", type=arguments.path, metavar="DIR", help="draw where the model looked for each word")
    add("--report", type=arguments.path, metavar="FILE.html", help="write a page of the pictures and their captions")
    add_model_arguments(parser)
    add_decoding_arguments(parser, sampling=True)
    args = parser.parse_intermixed_args(argv)
    args.format = args.format or FORMAT_OF_SUFFIX.get(args.output.suffix.lower() if args.output else "", "text")
    if args.redo and args.overwrite:
        parser.error("give --redo or --overwrite, not both")
    if STANDARD_INPUT in args.paths and (args.format in SIDECARS or args.attention or args.report):
        parser.error("sidecars, --attention and --report need a picture's file, not standard input")
    if args.report and args.report.suffix.lower() == SIDECARS.get(args.format):
        parser.error(f"--report {args.report} could replace a sidecar; end its name in .html")
    return args


def picture_path(text: str) -> Path:
    """`./-` is a file, which `Path` would spell as `-` too."""
    path = arguments.path(text)
    return path.absolute() if path == STANDARD_INPUT and text != "-" else path


def main(argv: list[str]) -> int:
    args = parse(argv)
    options = decoding_options(args)
    inputs = [*(path for path in args.paths if not path.is_dir()), *arguments.model_inputs(args)]
    arguments.check_distinct([args.output, args.report, args.attention], inputs=inputs)
    arguments.check_not_picture(args.report)
    if args.report:
        from captioner.reports.page import is_report

        # A rerun must go on without --overwrite, which would also discard its captions.
        args.report = arguments.free_name(args.report, (args.overwrite or args.redo) and is_report(args.report))
    arguments.check_distinct([args.output, args.report])

    from captioner.cli.illustrations import FIGURE_SUFFIX, Illustrations
    from captioner.pictures.finding import find_images
    from captioner.pictures.loading import ImageError
    from captioner.results import CaptionJob, open_writer

    def find() -> Iterator[Path]:
        named = set(args.paths)  # Figures from an earlier run are not photos, unless asked for by name.
        return (path for path in find_images(args.paths) if path in named or not path.name.endswith(FIGURE_SUFFIX))

    is_kept = bool(args.output) or args.format in SIDECARS
    job = CaptionJob(recipe(args, options) if is_kept else {}, args.redo, args.min_confidence)
    done = failed = 0
    with (
        open_writer(args.format, args.output, args.overwrite, options.top, job) as writer,
        Illustrations(args.paths, args.attention, args.report) as illustrations,
    ):
        pending = writer.pending(find)
        if next(find(), None) is None:
            raise CaptionerError(f"no pictures in {', '.join(map(str, args.paths))}")
        # Figures and the report cover every picture, also those whose captions an earlier run wrote.
        due = set(pending) if illustrations.wanted else None
        try:
            for path, result in caption_all(args, options, find() if illustrations.wanted else pending):
                if isinstance(result, ImageError):
                    log.error("error: %s", result)
                    illustrations.leave_out(path, result)
                    failed += 1
                    continue
                is_new = (due is None or path in due) and writer.write(path, result)
                done += is_new
                if illustrations.wanted:
                    illustrations.add(path, result[0], result[0].text if is_new else held_caption(writer, path, args))
        finally:
            for problem in writer.problems:
                log.error("error: %s", problem)
    if is_kept or failed or args.min_confidence:
        log.info("%s", summary(done, failed, writer))
    return 1 if failed or writer.problems else 0


def recipe(args: argparse.Namespace, options: Decoding) -> dict[str, Any]:
    """What a caption depends on besides its picture. A model is known by its file's content, without loading it."""
    from captioner.pictures.digests import digest_file

    files = arguments.model_files(args.model)
    if not all(file.is_file() for file in files):
        load_captioner(args)  # It says what is wrong.
    return {"model": [digest_file(file)[:16] for file in files], "precision": args.precision, **asdict(options)}


def caption_all(
    args: argparse.Namespace, options: Decoding, paths: Iterator[Path]
) -> Iterable[tuple[Path, "list[Caption] | ImageError"]]:
    """The model is loaded only if there is a picture for it."""
    from tqdm import tqdm

    from captioner.pictures.loading import Encoded

    if (first := next(paths, None)) is None:
        return []
    captioner, explain = load_captioner(args), bool(args.attention or args.report)
    captioner.check(options, explain=explain)
    if args.attention and not captioner.attends:
        raise CaptionerError("--attention: this model has none; train decoder=attention_lstm or transformer")
    named, to_read = tee(chain([first], paths))
    pictures = (
        Encoded.read(sys.stdin.buffer, "standard input") if path == STANDARD_INPUT else path for path in to_read
    )
    results = (result for _, result in captioner.stream(pictures, options, explain=explain))
    # Captions on the terminal are their own progress, and a bar would run through them.
    quiet = True if args.format not in SIDECARS and not args.output and sys.stdout.isatty() else None
    return tqdm(zip(named, results, strict=True), "Captioning", unit=" pictures", leave=False, disable=quiet)


def held_caption(writer: "Writer", path: Path, args: argparse.Namespace) -> str | CaptionerError:
    """The caption in the output, or why there is none."""
    try:
        held = writer.held(path)
    except CaptionerError as error:
        return error
    if held is None:
        return CaptionerError(f"confidence below {args.min_confidence:g}" if args.min_confidence else "not saved")
    return held


def summary(done: int, failed: int, writer: "Writer") -> str:
    by_people = f", of which {writer.kept_from_people} came from people or other programs" * bool(
        writer.kept_from_people
    )
    sentences = {
        f"Captioned {done}.": True,
        f"Could not read {failed}.": failed,
        f"Left {writer.doubtful} uncaptioned, with confidence below {writer.job.min_confidence:g}.": writer.doubtful,
        f"Skipped {writer.skipped} already done{by_people}.": writer.skipped,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
