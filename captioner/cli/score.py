"""`captioner score`: the official COCO metrics for files of captions."""

import argparse
import logging
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.cli import arguments, trust_own_picture_checks
from captioner.cli.imports import import_nltk_alone
from captioner.cli.memory import no_garbage_collection
from captioner.cli.metric_arguments import ChosenMetrics, add_metric_arguments, wants_clipscore

if TYPE_CHECKING:
    from captioner.datasets.records import Record
    from captioner.results.predictions import Predictions

log = logging.getLogger(__name__)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="captioner score",
        description="Score captions with BLEU, ROUGE-L and CIDEr-D. Later files are tested against the first.",
    )
    add = parser.add_argument
    add("predictions", nargs="+", type=arguments.path, help="COCO results, or whatever `captioner caption` wrote")
    add("--references", type=arguments.path, metavar="FILE", help="captions in any data set's form")
    add("--image-column", metavar="NAME", help="the references' column of pictures, if it is not clear")
    add("--caption-column", metavar="NAME", help="the references' column of captions, if it is not clear")
    add("--prediction-column", metavar="NAME", help="the predictions' column of captions, if it is not clear")
    add("--prediction-image-column", metavar="NAME", help="the predictions' column of pictures, if it is not clear")
    add("--sidecars", choices=["lines", "whole"], help="whether a reference is a line of a sidecar, or the whole file")
    add("--images", type=arguments.path, metavar="DIR", help="the pictures, for CLIPScore or if several folders fit")
    add("--by-file-name", action="store_true", help="match pictures by file name, whatever their folders")
    add("--json", action="store_true", help="print a line of JSON for each file")
    add("--per-image", type=arguments.path, metavar="FILE", help="write each image's scores: .csv, .json or .jsonl")
    add("--overwrite", action="store_true", help="replace that file")
    add_metric_arguments(parser)
    args = parser.parse_intermixed_args(argv)
    if not (args.references or (args.images and wants_clipscore(args))):
        parser.error("give --references FILE, or else --images DIR with --clipscore")
    return args


def main(argv: list[str]) -> int:
    with no_garbage_collection():
        args = parse(argv)
        import_nltk_alone()
        if wants_clipscore(args):
            trust_own_picture_checks()
        run(args)
    return 0


def run(args: argparse.Namespace) -> None:
    from captioner.cli.score_output import image_rows, print_json, print_table, write_per_image
    from captioner.metrics.result import Result
    from captioner.metrics.scorer import Scorer

    output = args.per_image
    inputs = [args.references, *args.predictions, args.instances, args.synonyms, args.clip]
    arguments.check_not_picture(output)
    arguments.check_outputs([output], inputs, args.overwrite)
    metrics = ChosenMetrics(args)
    unlabelled, systems = _read(args)
    records = metrics.label(unlabelled)
    coverage = [_coverage(path, system, records) for path, system in zip(args.predictions, systems, strict=True)]

    @lru_cache(maxsize=1)
    def scorer(images: tuple[int, ...]) -> Scorer:
        return metrics.scorer([records[image] for image in images])

    @cache
    def score(system: int, images: tuple[int, ...]) -> Result:
        return scorer(images).score([systems[system].captions[image] for image in images], meteor=args.meteor)

    results = [score(number, tuple(system.captions)) for number, system in enumerate(systems)]
    p_values: list[dict[str, float]] = [{}]
    for number, system in enumerate(systems[1:], 1):
        shared = tuple(image for image in system.captions if image in systems[0].captions)
        p_values.append(score(number, shared).p_values(score(0, shared)) if len(shared) > 1 else {})
        coverage[number]["paired"] = len(shared)
        if system.captions.keys() != systems[0].captions.keys():
            log.warning(
                "%s has other images than %s, so their scores do not compare. Its p-values use the %d that they share.",
                *(args.predictions[number], args.predictions[0], len(shared)),
            )

    names = [str(path) for path in args.predictions]
    if args.json:
        for name, result, covered, tested in zip(names, results, coverage, p_values, strict=True):
            print_json(result, file=name, coverage=covered, **({"p_values": tested} if tested else {}))
    else:
        print_table(names, results, p_values, available=len(records))
    if output:
        rows = []
        for name, result, system in zip(names, results, systems, strict=True):
            ids = [records[image].id for image in system.captions]
            rows += image_rows(result, ids, list(system.captions.values()), file=name)
        write_per_image(output, rows)


def _read(args: argparse.Namespace) -> tuple[list["Record"], list["Predictions"]]:
    from captioner.datasets.loading import read_references
    from captioner.datasets.uncaptioned import uncaptioned_records
    from captioner.results.predictions import ReferenceIndex, read_predictions

    files, taken, references, images = [], None, args.references, args.images
    for path in args.predictions:
        holds_both = path.is_file() and references and references.exists() and path.samefile(references)
        image_column = args.prediction_image_column or (args.image_column if holds_both else None)
        files.append(read_predictions(path, args.prediction_column, image_column))
        taken = files[-1].columns.get("caption") if holds_both else taken
    if references:
        if wants_clipscore(args) and not (images or references.is_dir()):
            images = references.parent
        options = {name: getattr(args, name) for name in ("image_column", "caption_column", "sidecars")}
        records = read_references(references, images, **options, prediction_column=taken)
    else:
        records = uncaptioned_records(images)
    index = ReferenceIndex(records, by_file_name=args.by_file_name)
    return records, [index.match(file) for file in files]


def _coverage(path: Path, system: "Predictions", records: Sequence["Record"]) -> dict[str, int]:
    """Say what was left out, and return the counts."""
    missing = len(records) - len(system.captions)
    empty = sum(not caption for caption in system.captions.values())
    if missing:
        log.warning(
            "%s has %d of the %d images with references; only those are scored.",
            path,
            len(system.captions),
            len(records),
        )
    if system.unknown:
        log.warning("%s: left out %d with no references, such as %s.", path, len(system.unknown), system.unknown[0])
    if empty:
        log.warning("%s: empty captions, which are scored as such: %d.", path, empty)
    return {"without_prediction": missing, "without_references": len(system.unknown), "empty": empty}
