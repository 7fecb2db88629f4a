"""`captioner evaluate`: caption a data set and score the captions."""

import argparse
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.atomic import atomic_write
from captioner.cli import arguments
from captioner.cli.imports import import_nltk_alone
from captioner.cli.metric_arguments import ChosenMetrics, add_metric_arguments, wants_clipscore
from captioner.cli.model_arguments import add_decoding_arguments, add_model_arguments, decoding_options, load_captioner
from captioner.provenance import mark_as_own

if TYPE_CHECKING:
    from captioner.datasets.records import Record
    from captioner.decoding.captions import Caption
    from captioner.inference.base import Captioner
    from captioner.metrics.result import Result

log = logging.getLogger(__name__)
ON_CARDS = ("CIDEr-D", "BLEU-4", "ROUGE-L", "METEOR", "CLIPScore", "RefCLIPScore")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="captioner evaluate", description="Caption a data set and score the captions."
    )
    add = parser.add_argument
    add("--split", choices=["val", "test"], help="of the model's own data (default val), or of --references")
    add_data_arguments(parser)
    add("--json", action="store_true", help="print one line of JSON")
    add("--output", type=arguments.path, metavar="FILE", help="the captions, as COCO results (default: in the run)")
    add("--per-image", type=arguments.path, metavar="FILE", help="write each image's scores: .csv, .json or .jsonl")
    add("--report", type=arguments.path, metavar="FILE.html", help="write a page of pictures, captions and scores")
    add("--overwrite", action="store_true", help="replace those three files")
    add_metric_arguments(parser)
    add_model_arguments(parser)
    add_decoding_arguments(parser, sampling=False)
    args = parser.parse_args(argv)
    check_data_arguments(parser, args)
    return args


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--data-root", type=arguments.path, metavar="DIR", help="the model's own data, if it has moved")
    add("--references", type=arguments.path, metavar="FILE", help="other captions, in any data set's form")
    add("--images", type=arguments.path, metavar="DIR", help="the pictures of --references, or any for --clipscore")
    for column in ("image", "caption", "split"):
        add(f"--{column}-column", metavar="NAME", help=f"the references' column of {column}s, if it is not clear")
    add("--sidecars", choices=["lines", "whole"], help="whether a reference is a line of a sidecar, or the whole file")
    add("--keep-seen", action="store_true", help="also score the pictures that the model was trained on")


def check_data_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if args.images and not args.references:
        if not wants_clipscore(args):
            parser.error("--images goes with --references, or with --clipscore, which needs none")
        if args.split or args.meteor:
            parser.error(f"{'--split' if args.split else '--meteor'} needs references, and --images alone has none")
    if args.data_root and (args.references or args.images):
        parser.error(f"give --data-root or {'--references' if args.references else '--images'}, not both")


def data_inputs(args: argparse.Namespace) -> list[Path | None]:
    return [args.references, args.data_root, args.instances, args.synonyms, args.clip]


def data_name(args: argparse.Namespace) -> str:
    given = args.references or args.images
    return given.absolute().stem if given else args.split or "val"


def given_records(args: argparse.Namespace) -> Sequence["Record"]:
    """The data that the options name. No records mean that each model is scored on its own."""
    from captioner.datasets.loading import read_references
    from captioner.datasets.uncaptioned import uncaptioned_records

    if not (references := args.references):
        return uncaptioned_records(args.images) if args.images else []
    images = args.images or (None if references.is_dir() else references.parent)
    columns = {name: value for name, value in vars(args).items() if name.endswith("_column")}
    return read_references(references, images, args.split, sidecars=args.sidecars, **columns)


def records_for(
    captioner: "Captioner", given: Sequence["Record"], args: argparse.Namespace, outputs: Sequence[Path | None]
) -> Sequence["Record"]:
    from captioner.inference.evaluation import in_style, own_split

    if not given and captioner.data:
        arguments.check_distinct(outputs, [captioner.data.root, captioner.data.annotations])
    return in_style(given or own_split(captioner, args.split or "val", args.data_root), captioner, args.style)


def main(argv: list[str]) -> int:
    args = parse(argv)
    options = decoding_options(args)

    import_nltk_alone()
    from captioner.cli.score_output import image_rows, print_json, print_table, write_per_image
    from captioner.inference.evaluation import fair_samples
    from captioner.inference.stored_captions import StoredCaptions, digest_models

    # Whatever can fail is tried before the long work.
    outputs = [args.output, args.per_image, args.report]
    arguments.check_not_picture(*outputs)
    arguments.check_outputs(outputs, [*data_inputs(args), *arguments.model_inputs(args)], args.overwrite)
    metrics, given, name = ChosenMetrics(args), given_records(args), data_name(args)
    digests = digest_models([*arguments.model_files(args.model), args.plugin])
    captioner = load_captioner(args)
    captioner.check(options, explain=bool(args.report))
    records = metrics.label(records_for(captioner, given, args, outputs))
    fair = fair_samples(captioner, records, keep_seen=args.keep_seen)
    scored = [sample.record for sample in fair.samples]
    scorer = metrics.scorer(scored)

    captions = list(captioner.caption_samples(fair.samples, options, explain=bool(args.report)))
    ids, texts = [record.id for record in scored], [caption.text for caption in captions]
    output = save_results(scored, texts, args.model, name, args.output, outputs)
    StoredCaptions(digests, captioner, options, fair.samples).write(texts)

    result = scorer.score(texts, meteor=args.meteor)
    if args.json:
        print_json(result, file=str(output), coverage=fair.coverage())
    else:
        print_table([name], [result], [{}], available=len(records))
    if args.per_image:
        write_per_image(args.per_image, image_rows(result, ids, texts))
    if args.report:
        models = " + ".join(model.name for model in args.model) or "The bundled model"
        write_report(args.report, f"{models} on {name}", scored, captions, result, fair.left_out)
    return 0


def save_results(
    records: Sequence["Record"],
    texts: Sequence[str],
    models: Sequence[Path],
    name: str,
    output: Path | None,
    taken: Sequence[Path | None],
) -> Path:
    """Write the captions as COCO results, and return the file."""
    rows = [{"image_id": record.id, "caption": text} for record, text in zip(records, texts, strict=True)]
    content = json.dumps(rows, indent=0).encode()
    output = output or default_output(models, name, content, taken)
    with atomic_write(output) as results:
        results.write(content)
    mark_as_own(output, texts)
    log.info("Saved the captions in %s", output)
    return output


def default_output(models: Sequence[Path], name: str, content: bytes, taken: Sequence[Path | None]) -> Path:
    """In the run's folder, or else the current one, under a name that holds no other captions."""
    in_run = len(models) == 1 and models[0].is_dir() and os.access(models[0], os.W_OK)
    paths = arguments.numbered_names((models[0] if in_run else Path()) / f"results_{name}.json")
    reserved = [path.resolve() for path in taken if path]
    free = (path for path in paths if path.resolve() not in reserved)
    return next(path for path in free if not path.exists() or path.read_bytes() == content)


def write_report(
    path: Path,
    title: str,
    records: Sequence["Record"],
    captions: Sequence["Caption"],
    result: "Result",
    left_out: Mapping[Path, str],
) -> None:
    from captioner.cli.score_output import with_interval
    from captioner.reports.captioned import CaptionedPicture
    from captioner.reports.page import Report

    # The first score ranks the cards. CHAIR's are only in the summary: a card's scores are better when higher.
    shown = [name for name in ON_CARDS if name in result.scores]
    summarised = [*shown, *(name for name in result.scores if name not in shown and not name.startswith("BLEU"))]
    report = Report(
        title,
        {name: with_interval(result.scores[name], result.intervals.get(name)) for name in summarised}
        | {"Signature": result.signature},
    )
    for index, (record, best) in enumerate(zip(records, captions, strict=True)):
        scores = {name: result.per_image[name][index] for name in shown}
        report.add(CaptionedPicture.of(record.path, best, record.captions, scores))
    for picture, reason in left_out.items():
        report.leave_out(picture, reason)
    log.info("Wrote %s", report.write(path))
