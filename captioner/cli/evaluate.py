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
from captioner.cli.model_arguments import add_decoding_arguments, add_model_arguments, decoding_options, load_captioner
from captioner.provenance import mark_as_own

if TYPE_CHECKING:
    from captioner.datasets.records import Record
    from captioner.decoding.captions import Caption
    from captioner.metrics.result import Result

log = logging.getLogger(__name__)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="captioner evaluate", description="Caption a data set and score the captions."
    )
    add = parser.add_argument
    add("--split", choices=["val", "test"], help="of the model's own data (default val), or of --references")
    add("--data-root", type=arguments.path, metavar="DIR", help="the model's own data, if it has moved")
    add("--references", type=arguments.path, metavar="FILE", help="other captions, in any data set's form")
    add("--images", type=arguments.path, metavar="DIR", help="the pictures of --references (default: beside it)")
    for column in ("image", "caption", "split"):
        add(f"--{column}-column", metavar="NAME", help=f"the references' column of {column}s, if it is not clear")
    add("--sidecars", choices=["lines", "whole"], help="whether a reference is a line of a sidecar, or the whole file")
    add("--keep-seen", action="store_true", help="also score the pictures that the model was trained on")
    add("--meteor", action="store_true", help="add METEOR 1.5, which needs Java and the meteor extra")
    add("--json", action="store_true", help="print one line of JSON")
    add("--output", type=arguments.path, metavar="FILE", help="the captions, as COCO results (default: in the run)")
    add("--per-image", type=arguments.path, metavar="FILE", help="write each image's scores: .csv, .json or .jsonl")
    add("--report", type=arguments.path, metavar="FILE.html", help="write a page of pictures, captions and scores")
    add("--overwrite", action="store_true", help="replace those three files")
    add_model_arguments(parser)
    add_decoding_arguments(parser, sampling=False)
    args = parser.parse_args(argv)
    if args.images and not args.references:
        parser.error("--images goes with --references")
    if args.data_root and args.references:
        parser.error("give --data-root or --references, not both")
    return args


def main(argv: list[str]) -> int:
    args = parse(argv)
    options = decoding_options(args)

    from captioner.cli.score_output import image_rows, print_json, print_table, write_per_image
    from captioner.datasets.loading import read_references
    from captioner.metrics.meteor import require_meteor
    from captioner.metrics.scorer import Scorer

    # Whatever can fail is tried before the long work.
    outputs = [args.output, args.per_image, args.report]
    arguments.check_not_picture(*outputs)
    arguments.check_outputs(outputs, [args.references, args.data_root, *arguments.model_inputs(args)], args.overwrite)
    if args.meteor:
        require_meteor()
    records: Sequence[Record] = []
    if references := args.references:
        images = args.images or (None if references.is_dir() else references.parent)
        columns = {name: value for name, value in vars(args).items() if name.endswith("_column")}
        records = read_references(references, images, args.split, sidecars=args.sidecars, **columns)

    from captioner.inference.evaluation import fair_samples, in_style, own_split

    captioner = load_captioner(args)
    captioner.check(options, explain=bool(args.report))
    name = args.references.absolute().stem if args.references else args.split or "val"
    if not records and captioner.data:
        arguments.check_distinct(outputs, [captioner.data.root, captioner.data.annotations])
    records = in_style(records or own_split(captioner, name, args.data_root), captioner, args.style)
    fair = fair_samples(captioner, records, keep_seen=args.keep_seen)
    scored = [sample.record for sample in fair.samples]
    scorer = Scorer([record.captions for record in scored])

    captions = list(captioner.caption_samples(fair.samples, options, explain=bool(args.report)))
    ids, texts = [record.id for record in scored], [caption.text for caption in captions]
    content = json.dumps([{"image_id": i, "caption": text} for i, text in zip(ids, texts, strict=True)], indent=0)
    output = args.output or default_output(args.model, name, content.encode(), outputs)
    with atomic_write(output) as results:
        results.write(content.encode())
    mark_as_own(output, texts)
    log.info("Saved the captions in %s", output)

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

    shown: list[str] = [name for name in ("CIDEr-D", "BLEU-4", "ROUGE-L", "METEOR") if name in result.scores]
    report = Report(
        title,
        {name: with_interval(result.scores[name], result.intervals.get(name)) for name in shown}
        | {"Signature": result.signature},
    )
    for index, (record, best) in enumerate(zip(records, captions, strict=True)):
        scores = {name: result.per_image[name][index] for name in shown}
        report.add(CaptionedPicture.of(record.path, best, record.captions, scores))
    for picture, reason in left_out.items():
        report.leave_out(picture, reason)
    log.info("Wrote %s", report.write(path))
